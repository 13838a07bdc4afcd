package lock

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"github.com/imgsmith/imgsmith/internal/cache"
)

// release is one package of a resolution, as in PEP 751.
type release struct {
	Name    string
	Version string
	Wheels  []file
	Archive *file // a wheel that was required by its location
}

type file struct {
	URL    string
	Path   string
	Size   int64
	Hashes struct{ SHA256 string }
}

// releases runs uv, and reads the resolution.
func (c compilation) releases(ctx context.Context, store *cache.Cache) ([]release, error) {
	text, err := c.run(ctx, store, "pylock.toml")
	if err != nil {
		return nil, err
	}
	var resolution struct{ Packages []release }
	if err := toml.Unmarshal(text, &resolution); err != nil {
		return nil, fmt.Errorf("cannot read uv's resolution: %w", err)
	}
	for i, r := range resolution.Packages {
		if r.Archive != nil {
			// uv's path may be relative to its output, which is gone.
			r.Archive.URL, r.Archive.Path = cmp.Or(c.sources.wheels[r.Name], r.Archive.URL), ""
			resolution.Packages[i].Wheels = []file{*r.Archive}
		}
		for j, wheel := range r.Wheels {
			if wheel.Path != "" {
				r.Wheels[j].Path = cmp.Or(c.sources.localFile(filepath.Base(wheel.Path)), wheel.Path)
			}
		}
	}
	return resolution.Packages, nil
}

// location is an absolute path or an http(s) URL.
func (f file) location() string {
	if address, err := url.Parse(f.URL); err == nil && address.Scheme == "file" {
		return address.Path
	}
	return cmp.Or(f.URL, f.Path)
}

func (f file) name() string {
	if address, err := url.Parse(f.URL); err == nil && isURL(f.URL) {
		return path.Base(address.Path)
	}
	return filepath.Base(f.location())
}
