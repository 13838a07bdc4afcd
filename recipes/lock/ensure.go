// Package lock pins a recipe: its base by digest, and its Python packages, which uv resolves, by SHA-256.
package lock

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/internal/login"
	"github.com/imgsmith/imgsmith/recipes/internal/solver"
)

// Options adjust how a recipe is locked.
type Options struct {
	// CacheDir is imgsmith's cache. Empty means IMGSMITH_CACHE, else the user's cache folder.
	CacheDir string
	// Locked refuses a missing or stale lock, where it would otherwise be written.
	Locked bool
	// Upgrade moves every pin, with the base and Python, and makes the next build take apt's updates.
	Upgrade bool
	// UpgradePackages moves the pins of these packages only.
	UpgradePackages []string
	// Describe runs a source package's build backend in the build stage of a draft of the image, as builder.Describe does.
	// Locking never runs a package's code itself, so without it such packages are refused.
	Describe func(ctx context.Context, draft recipes.Image, source recipes.Package) (recipes.Description, error)
}

func (o Options) upgrading() bool { return o.Upgrade || len(o.UpgradePackages) > 0 }

// Ensure returns the lock beside the recipe, first writing it if it is missing or stale. It keeps the pins that still fit.
// A fresh lock costs no network, and neither does a change to settings such as env or run.
func Ensure(ctx context.Context, recipe *recipes.Recipe, options Options) (*recipes.Lock, error) {
	if options.Locked && options.upgrading() {
		return nil, fault.Usage("--locked forbids the change that an upgrade asks for").WithFix("drop one of the two")
	}
	path := recipes.LockPath(recipe.Path)
	old, err := previous(path, options)
	if err != nil {
		return nil, err
	}
	image := old
	if pinsAreStale(recipe, old) || options.upgrading() {
		if options.Locked {
			return nil, stale(recipe, old)
		}
		if image, err = pin(ctx, recipe, old, options); err != nil {
			return nil, err
		}
	}
	image.Settings = recipe.Settings
	if image.Tag, err = solver.Tag(recipe, image.Tuple, image.Base.Flavor); err != nil {
		return nil, err
	}
	text, err := lockOf(image).Marshal()
	if err != nil {
		return nil, err
	}
	if oldText, _ := lockOf(old).Marshal(); bytes.Equal(text, oldText) {
		if err := checkLocalFiles(ctx, recipe, old, options.CacheDir); err != nil {
			return nil, err
		}
		return lockOf(old), nil
	}
	if options.Locked {
		return nil, stale(recipe, old)
	}
	return write(path, text)
}

func lockOf(image recipes.Image) *recipes.Lock {
	return &recipes.Lock{Version: recipes.LockVersion, Images: []recipes.Image{image}}
}

// previous is the image in the present lock, or the zero Image if there is none to build on.
func previous(path string, options Options) (recipes.Image, error) {
	lock, err := recipes.ReadLock(path)
	switch {
	case err == nil:
		return lock.Images[0], nil
	case errors.Is(err, fs.ErrNotExist), options.Upgrade && !errors.Is(err, recipes.ErrNewerLock):
		return recipes.Image{}, nil
	default:
		return recipes.Image{}, err
	}
}

// pinsAreStale counts the targets too: they pass into the lock unchanged, but the pins must suit them.
func pinsAreStale(recipe *recipes.Recipe, old recipes.Image) bool {
	return old.Inputs != digest(recipe.Inputs) || !reflect.DeepEqual(old.Targets, recipe.Targets)
}

func stale(recipe *recipes.Recipe, old recipes.Image) error {
	state := "does not match the recipe"
	if old.Inputs == "" {
		state = "is missing"
	}
	return fault.Usage("%s %s, and --locked forbids writing it", recipes.LockPath(recipe.Path), state).
		WithFix("run imgsmith lock %s, and commit the lock", recipe.Path)
}

// write reads the text back first, so that no lock is written that a later run would refuse.
func write(path string, text []byte) (*recipes.Lock, error) {
	lock, err := recipes.ParseLock(text)
	if err != nil {
		return nil, fault.Build("what was resolved cannot be locked: %w", fault.List(err)[0].Cause).WithFix("check what the index and the base image serve")
	}
	if err := renameio.WriteFile(path, text, 0o644); err != nil {
		return nil, fault.Build("cannot write %s: %w", path, err).WithFix("make the recipe's folder writable, or commit a lock and use --locked")
	}
	return lock, nil
}

// digest sums up the inputs, leaving out what has no bearing on the pins: credentials, and the order of packages.
func digest(inputs recipes.Inputs) string {
	var requirements []string
	for _, requirement := range inputs.Requirements {
		requirements = append(requirements, canonical(requirement))
	}
	slices.Sort(requirements)
	inputs.Requirements, inputs.Apt = nil, slices.Sorted(slices.Values(inputs.Apt))
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendln(nil, canonical(inputs), slices.Compact(requirements))))
}

func canonical(value any) string {
	text, _ := json.Marshal(value) // strings and booleans always encode
	return login.Strip(string(text))
}
