package lock

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
)

var (
	wheelsRequired = regexp.MustCompile("Wheels are required for `([^`]+)`")
	sourceRequired = regexp.MustCompile("A source distribution is required for `([^`]+)`")
)

// lackingWheels are the packages whose source archives uv would have tried.
func lackingWheels(err error) []string { return hinted(wheelsRequired, err) }

func hinted(hint *regexp.Regexp, err error) (names []string) {
	if failure, fromUV := errors.AsType[*uvError](err); fromUV {
		for _, match := range hint.FindAllStringSubmatch(failure.message, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

func (r *resolution) allowSources(names []string) (changed bool) {
	for _, name := range names {
		if !r.tried[name] {
			r.tried[name], r.c.fromSource[name], changed = true, nil, true
		}
	}
	return changed
}

// dropUnbuildable takes back the permission for a package whose fitting versions turn out to have only wheels.
func (r *resolution) dropUnbuildable(err error) (changed bool) {
	for _, name := range hinted(sourceRequired, err) {
		if _, allowed := r.c.fromSource[name]; allowed && !slices.Contains(r.recipe.NoBinary, name) {
			delete(r.c.fromSource, name)
			changed = true
		}
	}
	return changed
}

// preferWheels takes back the permission to build a package that has resolved to a version with a wheel.
func (r *resolution) preferWheels(ctx context.Context, releases []release) (changed bool) {
	for _, found := range releases {
		described, allowed := r.c.fromSource[found.Name]
		if !allowed || slices.Contains(r.recipe.NoBinary, found.Name) || slices.ContainsFunc(described, hasVersion(found.Version)) {
			continue
		}
		if len(r.c.versionsAlone(ctx, r.store, recipes.Requirement{Name: found.Name, Specifier: "===" + found.Version})) > 0 {
			delete(r.c.fromSource, found.Name)
			changed = true
		}
	}
	return changed
}

func hasVersion(version string) func(recipes.Description) bool {
	return func(d recipes.Description) bool { return d.Version == version }
}

// holdingBack finds source-only packages for want of which uv has silently taken an old version of one
// that the recipe names, as it would take a hydra-core from before that needed antlr4-python3-runtime.
func (r *resolution) holdingBack(ctx context.Context, c compilation, releases []release) (names []string) {
	stated := compilation{requirements: r.recipe.Requirements}.direct()
	open := slices.DeleteFunc(slices.Clone(c.requirements), func(q recipes.Requirement) bool {
		return q.Constraint || q.Wheel != "" || strings.HasPrefix(q.Specifier, "==") && !strings.HasSuffix(q.Specifier, "*") || isTorch(q.Name) ||
			!slices.Contains(stated, q.Name) || r.tried[q.Name] || r.compared[q.Name] || find(r.kept.Packages, named(q.Name)) != nil
	})
	newest := c.versionsAlone(ctx, r.store, open...)
	for _, found := range releases {
		if version := newest[found.Name]; version != "" && version != found.Version {
			trial := c
			trial.requirements = append(slices.Clone(c.requirements), recipes.Requirement{Name: found.Name, Specifier: "===" + version})
			_, err := trial.releases(ctx, r.store)
			names = append(names, lackingWheels(err)...)
		}
		r.compared[found.Name] = true
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(releases, func(found release) bool { return found.Name == name })
	})
}
