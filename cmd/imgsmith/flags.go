package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/pipeline"
	"github.com/imgsmith/imgsmith/verify/render"
	"github.com/imgsmith/imgsmith/verify/report"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// checkFlags are the flags that build and verify share.
type checkFlags struct {
	pipeline.Checks
	level   choice
	reports []string
}

func (f *checkFlags) register(command *cobra.Command) {
	f.level = choice{string(report.Standard), []string{string(report.Quick), string(report.Standard), string(report.Full)}}
	flags := command.Flags()
	flags.Var(&f.level, "level", "how much to check; standard is the least that blesses")
	flags.BoolVar(&f.NoGPU, "no-gpu", false, "run only the checks that need no GPU; the verdict is at best incomplete")
	flags.StringVar(&f.GPUs, "gpus", "all", "the GPUs to check on, as for docker run: all, or device=0,1")
	flags.StringArrayVar(&f.reports, "report", nil, "also write the report to `FILE`.json; may be repeated")
}

// checks refuses a report that could not be written now, rather than after a long build.
func (f *checkFlags) checks() (pipeline.Checks, error) {
	f.Level, f.Tool = report.Level(f.level.value), "imgsmith "+toolVersion()
	for _, path := range f.reports {
		if !strings.EqualFold(filepath.Ext(path), ".json") {
			return f.Checks, fault.Usage("--report %s: the name does not give a format that this release writes", path).WithFix("end it with .json")
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return f.Checks, fault.Usage("--report %s: %w", path, err)
		}
	}
	return f.Checks, nil
}

// show prints the check table and writes the report files.
func (f *checkFlags) show(out *console, result *report.Report) error {
	if result == nil {
		return nil
	}
	fmt.Fprintln(out.stderr)
	failures := []error{render.Table(out.stderr, result, out.colour())}
	for _, path := range f.reports {
		failures = append(failures, writeReport(path, result))
	}
	return errors.Join(failures...)
}

func writeReport(path string, result *report.Report) error {
	file, err := os.Create(path)
	if err == nil {
		err = errors.Join(writeJSON(file, result), file.Close())
	}
	if err != nil {
		return fault.Build("cannot write the report: %w", err)
	}
	return nil
}
