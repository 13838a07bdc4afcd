// Package runner is the seam between the checks and whatever starts the image.
package runner

import (
	"context"
	"time"

	"github.com/imgsmith/imgsmith/verify/report"
)

// Runner runs jobs in one image, each in a fresh container, several at a time.
type Runner interface {
	// Run leaves nothing behind, even when ctx ends first. Whatever the image is to blame for,
	// a missing command included, is in the Result; an error is never the image's fault.
	Run(ctx context.Context, job Job) (Result, error)
	// Launch says how the containers are started.
	Launch() report.Launch
}

// Job is one command.
type Job struct {
	Argv    []string
	Env     []string // NAME=VALUE, over the image's and the launch's
	Stdin   []byte
	GPU     bool
	Network bool          // without it the job has only loopback
	Timeout time.Duration // must be positive
}

// Result is how a job ended.
type Result struct {
	ExitCode int
	// Stdout and Stderr hold the last OutputLimit bytes of each.
	Stdout, Stderr []byte
	TimedOut       bool
}

// OutputLimit is how much of a stream is kept.
const OutputLimit = 4 << 20

// The exit codes of a job that did not start, as in a shell.
const (
	ExitCannotStart = 126
	ExitNotFound    = 127
)
