package builder

import (
	"context"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/registry"
	"github.com/imgsmith/imgsmith/recipes"
)

// Base returns the base image that the lock pins, from the cache in cacheDir, where it is
// fetched first if need be. BuildKit, the engine and the registry all get it from this one copy.
func Base(ctx context.Context, lock recipes.Image, cacheDir string) (v1.Image, error) {
	store, err := cache.Open(cacheDir)
	if err != nil {
		return nil, err
	}
	digest, err := v1.NewHash(lock.Base.Digest)
	if err != nil {
		return nil, fault.Usage("the lock's base digest is not valid: %w", err)
	}
	if !store.HasImage(digest) {
		if err := fetchBase(ctx, store, lock); err != nil {
			return nil, err
		}
	}
	return store.Image(digest)
}

func fetchBase(ctx context.Context, store *cache.Cache, lock recipes.Image) error {
	named, err := name.ParseReference(lock.Base.Image)
	if err != nil {
		return fault.Usage("the lock's base image is not valid: %w", err)
	}
	pinned := named.Context().Digest(lock.Base.Digest)
	image, err := registry.Image(ctx, pinned.String(), lock.Platform)
	if registry.NotFound(err) {
		return fault.Build("the registry no longer has the locked base, %s at %s", lock.Base.Image, lock.Base.Digest).
			WithFix("run imgsmith lock --upgrade to pin the current one")
	}
	if err != nil {
		return err
	}
	if err := storeWhole(ctx, store, image); err != nil {
		return registry.Explain(err, "fetch", pinned)
	}
	return nil
}

func storeWhole(ctx context.Context, store *cache.Cache, image v1.Image) error {
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	var downloads errgroup.Group
	for _, layer := range layers {
		downloads.Go(func() error {
			_, err := store.PutLayer(ctx, layer)
			return err
		})
	}
	for _, read := range []func() ([]byte, error){image.RawConfigFile, image.RawManifest} {
		downloads.Go(func() error {
			data, err := read()
			if err == nil {
				_, err = store.PutBytes(data)
			}
			return err
		})
	}
	return downloads.Wait()
}
