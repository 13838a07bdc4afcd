//go:build large

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
)

const archivedProject = "[project]\nname = 'own'\nversion = '1.0'\n[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"

func TestTheExportedDockerfileBuildsAnArchiveOnAStandalonePython(t *testing.T) {
	base, archive := movePython(t)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	defer mirror.Close()
	p := newProject(t)
	image := must(registry.Push(t.Context(), "export/pythonless:1", base))
	p.pack("own-1.0.tar.gz", map[string]string{"own-1.0/backend.py": flagBackend, "own-1.0/pyproject.toml": archivedProject})
	p.write("recipe.yaml", "python: 3.11\nbase: {image: '"+image+"'}\npip: [greeter, ./own-1.0.tar.gz]\nbuild: {env: {FLAG: archive}}\n")
	p.write("pythons.json", fmt.Sprintf(`{"cpython-3.11.2-linux-x86_64-gnu": {"name": "cpython", "arch": {"family": "x86_64"}, "os": "linux", "libc": "gnu",
		"major": 3, "minor": 11, "patch": 2, "sha256": "%x",
		"url": "https://pythons.invalid/20260101/cpython-3.11.2%%2B20260101-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz"}}`, sha256.Sum256(archive)))
	p.env["UV_PYTHON_DOWNLOADS_JSON_URL"], p.env["UV_PYTHON_INSTALL_MIRROR"] = filepath.Join(p.dir, "pythons.json"), mirror.URL

	p.write("Dockerfile", p.run(0, "export").stdout.String())
	exported := p.buildDockerfile("--opt", "build-arg:PYTHON_RELEASES="+mirror.URL)
	if got := shell(t, engine.Host, exported, `greet; python -c "import own, sys; print(own.FLAG, sys.base_prefix)"`); got != "hello 2\narchive /opt/python" {
		t.Errorf("got %q", got)
	}
}

func TestTheExportedDockerfileRunsAptAndBuildsTheLockedCommit(t *testing.T) {
	p := newProject(t)
	server := httptest.NewServer(http.FileServer(http.Dir(p.dir)))
	defer server.Close()
	p.write("own/backend.py", flagBackend)
	p.write("own/pyproject.toml", archivedProject)
	commit := func(message string) {
		p.git("own", "add", ".")
		p.git("own", "commit", "--quiet", "--message", message)
		p.git("own", "update-server-info")
	}
	p.git("own", "init", "--quiet", "--initial-branch", "main")
	commit("one")
	p.recipe("apt: [hello]", "pip: ['own @ git+"+server.URL+"/own/.git@main']", "build: {env: {FLAG: locked}}")
	p.write("Dockerfile", p.run(0, "export").stdout.String())

	p.write("own/backend.py", "raise SystemExit('the branch has moved')")
	commit("two")
	if got := shell(t, engine.Host, p.buildDockerfile(), `hello; python -c "import own; print(own.FLAG)"; test ! -e /run/imgsmith`); got != "Hello, world!\nlocked" {
		t.Errorf("got %q", got)
	}
}
