//go:build record

package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/imgsmith/imgsmith/verify/report"
	"github.com/imgsmith/imgsmith/verify/runner"
)

var (
	recordTo     = flag.String("to", "facts.json", "the file for the probes' results")
	recordReport = flag.String("report", "", "a file for the report too")
	recordNoGPU  = flag.Bool("no-gpu", false, "run only the checks that need no GPU")
	recordLevel  = flag.String("level", "full", "the level to run")
)

// TestRecord runs the checks on this machine's own Python, and keeps what the probes said.
// testdata/facts/README.md says how to use it.
func TestRecord(t *testing.T) {
	here := &bareHost{said: map[string]json.RawMessage{}}
	result, err := Run(t.Context(), here, Options{Level: report.Level(*recordLevel), NoGPU: *recordNoGPU})
	if err == nil {
		for _, c := range result.Checks {
			fmt.Printf("%-5s %-22s %5.1f s  %s\n", c.Status, c.ID, c.Seconds, c.Summary)
		}
		if *recordReport != "" {
			text, _ := json.MarshalIndent(result, "", "  ")
			err = os.WriteFile(*recordReport, text, 0o644)
		}
	}
	var lines []byte
	for _, name := range slices.Sorted(maps.Keys(here.said)) {
		lines = append(lines, here.said[name]...)
	}
	if err := errors.Join(err, os.WriteFile(*recordTo, lines, 0o644)); err != nil {
		t.Fatal(err)
	}
}

type bareHost struct{ said map[string]json.RawMessage }

func (*bareHost) Launch() report.Launch { return report.Launch{} }

func (h *bareHost) Run(ctx context.Context, job runner.Job) (runner.Result, error) {
	command := exec.CommandContext(ctx, job.Argv[0], job.Argv[1:]...)
	var stdout, stderr bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(job.Stdin), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		return runner.Result{}, err
	}
	for line := range bytes.Lines(stdout.Bytes()) {
		var result struct{ Name string }
		if text, ours := bytes.CutPrefix(line, []byte("imgsmith-probe:")); ours && json.Unmarshal(text, &result) == nil {
			h.said[result.Name] = text
		}
	}
	return runner.Result{ExitCode: command.ProcessState.ExitCode(), Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}, nil
}
