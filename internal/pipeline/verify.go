package pipeline

import (
	"context"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/imgsmith/imgsmith/internal/docker"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/progress"
	"github.com/imgsmith/imgsmith/internal/publish"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/recipes/solve"
	"github.com/imgsmith/imgsmith/verify/report"
)

// VerifyOptions are the flags of imgsmith verify.
type VerifyOptions struct {
	Image string
	// Recipe, if set, holds the image to that recipe's promises instead of its own lock's.
	Recipe string
	Attach bool
	Checks
}

// Verify checks any image. It returns the report even with an error, if the checks ran.
func Verify(ctx context.Context, options VerifyOptions) (*report.Report, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	promise, err := promiseOf(options.Recipe)
	if err != nil {
		return nil, err
	}
	engine, err := docker.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	if !options.NoGPU {
		if err := engine.CheckGPU(ctx, options.GPUs); err != nil {
			return nil, orWithoutGPU(err)
		}
	}
	reference := options.Image
	var inRegistry name.Digest
	if options.Attach {
		// The report must be about what the registry holds, whatever the engine has under that name.
		if inRegistry, err = publish.Resolve(ctx, options.Image); err != nil {
			return nil, err
		}
		reference = inRegistry.String()
	}
	image, err := engine.Find(ctx, reference)
	if err != nil {
		return nil, err
	}
	result, err := options.run(ctx, engine, image.ID, report.Image{Reference: options.Image, Digest: image.Digest}, promise)
	if err != nil {
		return nil, err
	}
	if options.Attach {
		attached, err := publish.Attach(ctx, inRegistry, result)
		if err != nil {
			return result, err
		}
		progress.Note(ctx, "attached the report as %s", attached)
	}
	return result, options.outcome(result)
}

func promiseOf(path string) (*recipes.Image, error) {
	if path == "" {
		return nil, nil
	}
	recipe, err := LoadRecipe(path)
	if err != nil {
		return nil, err
	}
	plan, err := solve.Solve(recipe)
	if err != nil {
		return nil, fault.Usage("%w", err)
	}
	return &recipes.Image{Tuple: plan.Tuple, Settings: recipe.Settings}, nil
}
