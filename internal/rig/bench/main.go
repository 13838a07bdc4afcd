// Bench times a cold build and push by imgsmith against one from a Dockerfile. Run it as make bench.
//
// Both start from the same base and fetch the same wheels over loopback HTTP. Each
// gets a new BuildKit, an empty cache and an empty registry.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/imgsmith/imgsmith/internal/rig"
	"github.com/imgsmith/imgsmith/internal/rig/trial"
)

// contender makes the command that builds with a builder and pushes to a repository.
type contender func(builder, repository string) *exec.Cmd

type result struct {
	elapsed time.Duration
	pushed  uint64
	// peakRSS is that of the command alone: BuildKit is another process.
	peakRSS uint64
}

func main() { trial.Main(bench) }

func bench(ctx context.Context, t *trial.Trial) error {
	trial.Heading("Lock the recipe and fetch its wheels (not timed)")
	stack, err := prepare(ctx, t)
	if err != nil {
		return err
	}
	dockerfile, err := withDockerfile(ctx, t, stack)
	if err != nil {
		return err
	}
	trial.Heading("Dockerfile")
	theirs, err := measure(ctx, dockerfile)
	if err != nil {
		return err
	}
	trial.Heading("imgsmith")
	ours, err := measure(ctx, withImgsmith(ctx, t, stack))
	if err != nil {
		return err
	}
	return printResults(stack, theirs, ours)
}

func withImgsmith(ctx context.Context, t *trial.Trial, stack *stack) contender {
	return func(builder, repository string) *exec.Cmd {
		command := trial.Command(ctx, t.Imgsmith, "build", t.Recipe, "--locked", "--no-verify", "--push",
			"--builder", builder, "--repository", repository)
		command.Env = append(os.Environ(), "UV_DEFAULT_INDEX="+stack.index,
			"IMGSMITH_CACHE="+t.Dir+"/cold", "UV_CACHE_DIR="+t.Dir+"/cold-uv")
		return command
	}
}

func measure(ctx context.Context, build contender) (_ result, err error) {
	builder, err := rig.StartBuildKit(ctx)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, builder.Close()) }()
	registry, err := rig.StartRegistry(ctx)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, registry.Close()) }()

	command := build(builder.Address, registry.Host+"/bench")
	syscall.Sync() // earlier writes must not be charged to this contender
	start := time.Now()
	if err := command.Run(); err != nil {
		return result{}, fmt.Errorf("%s: %w", command.Args[0], err)
	}
	elapsed := time.Since(start)
	pushed, err := registry.Size()
	kibibytes := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	return result{elapsed: elapsed, pushed: uint64(pushed), peakRSS: uint64(kibibytes) << 10}, err
}

func printResults(stack *stack, theirs, ours result) error {
	trial.Heading("%s: %d wheels, %s, on %d cores", stack.image.Tag, len(stack.image.Packages), humanize.Bytes(stack.bytes), runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tbuild and push\tpushed\tpeak memory")
	fmt.Fprintf(table, "Dockerfile\t%.1f s\t%d MB\t-\n", theirs.elapsed.Seconds(), theirs.pushed/1e6)
	fmt.Fprintf(table, "imgsmith\t%.1f s\t%d MB\t%d MB\n", ours.elapsed.Seconds(), ours.pushed/1e6, ours.peakRSS/1e6)
	err := table.Flush()
	fmt.Printf("imgsmith is %.2f times as fast\n", theirs.elapsed.Seconds()/ours.elapsed.Seconds())
	return err
}
