package pipeline

import (
	"context"
	"strings"

	"github.com/imgsmith/imgsmith/internal/docker"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify"
	"github.com/imgsmith/imgsmith/verify/report"
	dockerrunner "github.com/imgsmith/imgsmith/verify/runner/docker"
)

// Checks say how an image is verified.
type Checks struct {
	Tool  string
	Level report.Level
	NoGPU bool
	dockerrunner.Launch
}

func (c Checks) validate() error { return dockerrunner.ValidateGPUs(c.GPUs) }

func (c Checks) run(ctx context.Context, engine *docker.Engine, imageID string, subject report.Image, promise *recipes.Image) (*report.Report, error) {
	runner, err := dockerrunner.New(engine.Client, imageID, c.Launch)
	if err != nil {
		return nil, err
	}
	result, err := verify.Run(ctx, runner, verify.Options{Image: subject, Tool: c.Tool, Level: c.Level, NoGPU: c.NoGPU, Promise: promise})
	if err != nil && !c.NoGPU {
		err = orWithoutGPU(err)
	}
	return result, err
}

// outcome is the error that a verdict stands for, if any.
func (c Checks) outcome(result *report.Report) error {
	switch {
	case result.Verdict == report.Passed, result.Verdict == report.Incomplete && c.NoGPU:
		return nil
	case result.Verdict == report.Incomplete:
		return fault.Host("the verification is incomplete: checks that apply could not run here").
			WithFix("the table gives the reason for each skipped check")
	}
	var failed []string
	for _, check := range result.Checks {
		if check.Status == report.Fail || check.Status == report.Error {
			failed = append(failed, check.ID)
		}
	}
	return fault.Check("the image failed %s", strings.Join(failed, ", "))
}
