package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/imgsmith/imgsmith/internal/rig/trial"
)

//go:embed Dockerfile
var dockerfile []byte

// withDockerfile writes a build context for the locked wheels, with this machine's uv.
func withDockerfile(ctx context.Context, t *trial.Trial, stack *stack) (contender, error) {
	uv, err := exec.LookPath("uv")
	if err != nil {
		return nil, err
	}
	if uv, err = filepath.EvalSymlinks(uv); err != nil {
		return nil, err
	}
	var requirements []byte
	for _, wheel := range stack.image.Packages {
		requirements = fmt.Appendf(requirements, "%s==%s --hash=sha256:%s\n", wheel.Name, wheel.Version, wheel.SHA256)
	}
	dir, err := os.MkdirTemp(t.Dir, "context")
	if err != nil {
		return nil, err
	}
	for name, content := range map[string][]byte{"Dockerfile": dockerfile, "requirements.txt": requirements} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return nil, err
		}
	}
	return func(builder, repository string) *exec.Cmd {
		return trial.Command(ctx, "buildctl", "--addr", builder, "build", "--frontend", "dockerfile.v0",
			"--local", "context="+dir, "--local", "dockerfile="+dir,
			"--local", "uv="+filepath.Dir(uv), "--opt", "context:uv=local:uv",
			"--opt", "build-arg:BASE="+stack.base, "--opt", "build-arg:UV_DEFAULT_INDEX="+stack.index,
			"--output", "type=image,push=true,name="+repository)
	}, nil
}
