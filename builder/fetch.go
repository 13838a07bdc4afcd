package builder

import (
	"context"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/download"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
)

const maxDownloads = 8

// fetcher brings locked wheels into the cache.
type fetcher struct {
	store     *cache.Cache
	locations map[string]string
	slots     *semaphore.Weighted
}

// newFetcher asks where the wheels are only for those that the cache lacks, so a warm build needs no index.
func newFetcher(ctx context.Context, store *cache.Cache, packages []recipes.Package, locate Locator) (*fetcher, error) {
	f := &fetcher{store: store, slots: semaphore.NewWeighted(maxDownloads)}
	missing := slices.DeleteFunc(slices.Clone(packages), func(p recipes.Package) bool { return store.Has(digestOf(p)) })
	if len(missing) == 0 {
		return f, nil
	}
	if locate == nil {
		return nil, fault.Usage("%s is not in the cache, and Options.Locate is not set", missing[0].File)
	}
	var err error
	f.locations, err = locate(ctx, missing)
	return f, err
}

func digestOf(p recipes.Package) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: p.SHA256} }

func (f *fetcher) fetch(ctx context.Context, p recipes.Package) (string, error) {
	if err := f.slots.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer f.slots.Release(1)
	return download.Blob(ctx, f.store, download.File{Name: p.File, Location: f.locations[p.SHA256], SHA256: p.SHA256, Size: p.Size})
}

// sized fills in the sizes that the index did not give, because wheels are grouped by size before they arrive.
func (f *fetcher) sized(ctx context.Context, packages []recipes.Package) ([]recipes.Package, error) {
	packages = slices.Clone(packages)
	queries, ctx := errgroup.WithContext(ctx)
	queries.SetLimit(maxDownloads)
	for i, p := range packages {
		if p.Size == 0 {
			queries.Go(func() (err error) {
				packages[i].Size, err = f.size(ctx, p)
				return err
			})
		}
	}
	return packages, queries.Wait()
}

func (f *fetcher) size(ctx context.Context, p recipes.Package) (int64, error) {
	if !f.store.Has(digestOf(p)) {
		if size, known := download.Size(ctx, f.locations[p.SHA256]); known {
			return size, nil
		}
	}
	return f.fetchedSize(ctx, p)
}

func (f *fetcher) fetchedSize(ctx context.Context, p recipes.Package) (int64, error) {
	path, err := f.fetch(ctx, p)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
