//go:build large

package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// A machine that has run make test before cannot show that set-up is complete.
func TestSystemPackagesOnAFreshDebian(t *testing.T) {
	registry := closeAtEnd(t, must(StartRegistry(t.Context())))
	builder := closeAtEnd(t, must(StartBuildKit(t.Context())))
	base := must(registry.Push(t.Context(), "base:1", must(Base(t.Context(), BaseOptions{}))))
	dir := t.TempDir()
	dockerfile := "FROM " + base + `
COPY system-packages.sh /
RUN /system-packages.sh /tools
RUN ! command -v dockerd && ! ls /etc/init.d/docker*
ENV PATH=/tools/bin:$PATH
RUN set -e; for program in dockerd docker containerd runc docker-registry mmdebstrap shellcheck; do $program --version; done
RUN command -v containerd-shim-runc-v2 && python3 -m venv /tmp/venv
RUN --network=none /system-packages.sh /tools 2>&1 | wc -c | grep -x 0
`
	if err := os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(dockerfile), 0o644); err != nil {
		t.Fatal(err)
	}
	output(t, "buildctl", "--addr", builder.Address, "build", "--progress=plain",
		"--frontend=dockerfile.v0", "--local", "context=../../scripts", "--local", "dockerfile="+dir)
}
