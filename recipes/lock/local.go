package lock

import (
	"context"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/recipes"
)

// checkLocalFiles refuses a file on this machine that was replaced after the cache took its copy.
// A build would otherwise go on with the old bytes here, and fail on a machine with another cache.
func checkLocalFiles(ctx context.Context, recipe *recipes.Recipe, image recipes.Image, cacheDir string) error {
	from, sourcesErr := newSources(recipe)
	store, cacheErr := cache.Open(cacheDir)
	if sourcesErr != nil || cacheErr != nil {
		return nil // a fresh lock needs neither, and whatever does will say so
	}
	for _, p := range image.Packages {
		if p.File == "" {
			continue
		}
		location, _ := from.direct(ctx, store, recipe, image, p)
		local, localErr := os.Stat(location)
		copied, copyErr := os.Stat(store.BlobPath(v1.Hash{Algorithm: "sha256", Hex: p.SHA256}))
		if !filepath.IsAbs(location) || localErr != nil || copyErr != nil || local.Size() == copied.Size() && local.ModTime().Before(copied.ModTime()) {
			continue
		}
		var now recipes.Package
		if err := (&locker{store: store}).measure(ctx, &now, location); err == nil && now.SHA256 != p.SHA256 {
			return changed(p, now.SHA256)
		}
	}
	return nil
}
