// Package lock pins a recipe.
package lock

import (
	"context"
	"errors"

	"github.com/imgsmith/imgsmith/recipes"
)

type Options struct {
	CacheDir        string
	Locked, Upgrade bool
	UpgradePackages []string
}

func Ensure(ctx context.Context, recipe *recipes.Recipe, options Options) (*recipes.Lock, error) {
	return nil, errors.ErrUnsupported
}

func Locate(ctx context.Context, recipe *recipes.Recipe, image recipes.Image, wanted []recipes.Package, options Options) (map[string]string, error) {
	return nil, errors.ErrUnsupported
}
