package docker

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	engine "github.com/imgsmith/imgsmith/internal/docker"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/verify/runner"
)

var (
	missing     = regexp.MustCompile(`(?i)not found|no such file`)
	userMissing = regexp.MustCompile(`unable to find (user|group)|no (users|groups) found`)
	// The last two come from the toolkit: the image holds files of a driver, or a wrong NVIDIA_DRIVER_CAPABILITIES.
	imageAtFault = regexp.MustCompile(`chdir to cwd|Cannot mkdir|file creation failed.*file exists|unsupported capabilities`)
)

// notStarted decides whether the image, the launch or the host kept a container from starting.
func (r *dockerRunner) notStarted(ctx context.Context, job runner.Job, err error) (runner.Result, error) {
	text := err.Error()
	ofProgram := namesProgram(text, r.argv(job)[0])
	switch {
	case ofProgram && r.entrypoint() != "":
		return runner.Result{}, fault.Usage("the image cannot run the entrypoint %s", r.entrypoint()).WithFix("give --entrypoint one program, without arguments")
	case ofProgram && missing.MatchString(text):
		return runner.Result{ExitCode: runner.ExitNotFound, Stderr: []byte(text)}, nil
	case userMissing.MatchString(text) && r.launch.User != "":
		return runner.Result{}, fault.Usage("the image has no user %s", r.launch.User).WithFix("give --user a name that the image has, or a number")
	case ofProgram || userMissing.MatchString(text) || imageAtFault.MatchString(text):
		return runner.Result{ExitCode: runner.ExitCannotStart, Stderr: []byte(text)}, nil
	}
	return runner.Result{}, cmp.Or(engine.GPUFault(err), engine.Failure(ctx, "start a container", err))
}

// namesProgram knows runc's words and crun's. The engine uses the same ones for a missing program of the host's, such as the runtime.
func namesProgram(text, program string) bool {
	return strings.Contains(text, "exec: "+strconv.Quote(program)) || strings.Contains(text, "executable file `"+program+"`")
}
