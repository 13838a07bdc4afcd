package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/download"
	"github.com/imgsmith/imgsmith/internal/rig"
	"github.com/imgsmith/imgsmith/internal/rig/trial"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/lock"
)

// stack is what both contenders build, and where they get it.
type stack struct {
	image recipes.Image
	base  string
	index string
	bytes uint64
}

func prepare(ctx context.Context, t *trial.Trial) (*stack, error) {
	planned, err := t.PlannedBase(ctx)
	if err != nil {
		return nil, err
	}
	s := new(stack)
	if s.base, err = t.MirrorStandIn(ctx, planned, rig.BaseOptions{Python: true}); err != nil {
		return nil, err
	}
	recipe, err := recipes.Load(t.Recipe)
	if err != nil {
		return nil, err
	}
	// imgsmith locks, not this process: a child's peak memory starts from its parent's.
	if _, err := t.Show(ctx, t.Imgsmith, "lock", filepath.Base(t.Recipe)); err != nil {
		return nil, err
	}
	locked, err := recipes.ReadLock(recipes.LockPath(t.Recipe))
	if err != nil {
		return nil, err
	}
	s.image = locked.Images[0]
	if len(s.image.Apt)+len(s.image.Run)+len(s.image.Copy) > 0 {
		return nil, errors.New("the Dockerfile installs only wheels, so a recipe that needs apt, run or copy cannot be compared")
	}
	wheels := filepath.Join(t.Dir, "wheels")
	if err := s.fetch(ctx, recipe, wheels); err != nil {
		return nil, err
	}
	return s, s.serve(t, wheels)
}

// fetch fills a folder with links to the wheels, which are kept between runs.
func (s *stack) fetch(ctx context.Context, recipe *recipes.Recipe, folder string) error {
	kept, err := rig.CacheDir("wheels")
	if err != nil {
		return err
	}
	store, err := cache.Open(kept)
	if err != nil {
		return err
	}
	locations, err := lock.Locate(ctx, recipe, s.image, s.image.Packages, lock.Options{CacheDir: kept})
	if err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	for _, wheel := range s.image.Packages {
		fmt.Println(wheel.File, humanize.Bytes(uint64(wheel.Size)))
		path, err := download.Blob(ctx, store, download.File{Name: wheel.File, Location: locations[wheel.SHA256], SHA256: wheel.SHA256})
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		s.bytes += uint64(info.Size())
		if err := os.Symlink(path, filepath.Join(folder, wheel.File)); err != nil {
			return err
		}
	}
	return nil
}

// serve starts the index and asks it for every page, so that it hashes the wheels before any clock runs.
func (s *stack) serve(t *trial.Trial, folder string) error {
	index, err := rig.StartIndex(folder)
	if err != nil {
		return err
	}
	t.Defer(index.Close)
	s.index = index.URL
	for _, wheel := range s.image.Packages {
		response, err := http.Get(index.URL + "/" + wheel.Name + "/")
		if err != nil {
			return err
		}
		response.Body.Close()
	}
	return nil
}
