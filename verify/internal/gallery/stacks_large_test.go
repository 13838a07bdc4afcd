//go:build large

package gallery

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/imgsmith/imgsmith/internal/rig"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/report"
)

// stack is real packages, installed by their own installer on the stand-in base.
type stack struct {
	name    string
	install func(t testing.TB, root string)
	env     []string
	// warns lists the checks that rightly warn of it.
	warns []string
	// uncovered is a GPU that it has no code for, and says is how that is reported.
	uncovered recipes.TargetGPU
	says      string
}

var torchStack = stack{
	name: "torch and CuPy", install: pip("torch==2.8.0", "torchvision==0.23.0", "torchaudio==2.8.0", "cupy-cuda12x==14.*", "numba"),
	warns: []string{"image.any-user"}, uncovered: recipes.TargetGPU{Name: "P100", Capability: "6.0"},
	says: "libtorch_cuda.so has no code for P100 (6.0), only sm_100 sm_100a sm_120 sm_120a sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a",
}

var stacks = []stack{
	torchStack,
	{name: "TensorFlow", install: pip("tensorflow[and-cuda]==2.19.0"),
		uncovered: recipes.TargetGPU{Name: "B200", Capability: "10.0"}, says: "only by PTX of CUDA 12.3, which driver 535 cannot compile"},
	{name: "conda", install: conda("pytorch=*=cuda*", "cupy", "cuda-version=12", "pandas"), env: []string{"PATH=/opt/conda/bin:/usr/bin:/bin"},
		warns: []string{"image.any-user"}, uncovered: recipes.TargetGPU{Name: "K80", Capability: "3.7"}, says: "has no code for K80"},
}

func run(t testing.TB, env []string, argv ...string) {
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	command.Env = append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", argv[0], err, output)
	}
}

func pip(requirements ...string) func(testing.TB, string) {
	return func(t testing.TB, root string) {
		venv := t.TempDir()
		run(t, nil, "python3", "-m", "venv", venv)
		run(t, []string{"TMPDIR=" + filepath.Dir(root)}, append([]string{venv + "/bin/pip", "install", "--no-cache-dir", "--python-version", "3.11",
			"--only-binary", ":all:", "--platform", "manylinux_2_28_x86_64", "--platform", "manylinux_2_27_x86_64", "--platform", "manylinux2014_x86_64",
			"--target", root + site}, requirements...)...)
	}
}

func conda(specs ...string) func(testing.TB, string) {
	return func(t testing.TB, root string) {
		run(t, []string{"CONDA_OVERRIDE_CUDA=12.9"}, append([]string{"micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge",
			"--prefix", root + "/opt/conda", "--relocate-prefix", "/opt/conda"}, specs...)...)
	}
}

// commit adds the stack to the base as one layer.
func (h hall) commit(t testing.TB, s stack) (imageID string) {
	dir := must(rig.Scratch("stack"))
	defer os.RemoveAll(dir)
	s.install(t, dir+"/root")
	api, ctx := h.engine.Client, t.Context()
	id := must(api.ContainerCreate(ctx, &container.Config{Image: must(h.engine.Load(ctx, h.base, "")), Env: s.env}, nil, nil, nil, "")).ID
	archiver := exec.CommandContext(ctx, "tar", "--create", "--remove-files", "--directory", dir+"/root", must(os.ReadDir(dir + "/root"))[0].Name())
	archive := must(archiver.StdoutPipe())
	must(0, archiver.Start())
	must(0, api.CopyToContainer(ctx, id, "/", io.NopCloser(archive), container.CopyToContainerOptions{}))
	must(io.Copy(io.Discard, archive))
	must(0, archiver.Wait())
	imageID = must(api.ContainerCommit(ctx, id, container.CommitOptions{})).ID
	must(0, api.ContainerRemove(ctx, id, container.RemoveOptions{}))
	return imageID
}

func targeting(driver string, gpus ...recipes.TargetGPU) recipes.Image {
	return recipes.Image{Settings: recipes.Settings{Targets: recipes.Targets{Driver: driver, GPUs: gpus}}}
}

var dataCentre = targeting("535", recipes.TargetGPU{Name: "A100", Capability: "8.0"}, recipes.TargetGPU{Name: "H100", Capability: "9.0"})

func TestRealStacksRaiseNoAlarm(t *testing.T) {
	for _, s := range stacks {
		t.Run(s.name, func(t *testing.T) {
			h := open(t)
			image := h.commit(t, s)
			result := h.verify(t, image, dataCentre)
			for _, c := range result.Checks {
				t.Logf("%-5s %-22s %5.1f s  %s", c.Status, c.ID, c.Seconds, c.Summary)
				if c.Layer == "image" && c.Status != report.Pass && !(c.Status == report.Warn && slices.Contains(s.warns, c.ID)) {
					t.Errorf("%s is %s", c.ID, c.Status)
				}
			}
			if result.Verdict != report.Incomplete {
				t.Errorf("the verdict is %s", result.Verdict)
			}
			for _, c := range h.verify(t, image, targeting("535", s.uncovered)).Checks {
				if c.ID == "image.kernels" && (c.Status != report.Fail || !strings.Contains(c.Summary, s.says)) {
					t.Errorf("for %s, %s is %s: %s", s.uncovered.Name, c.ID, c.Status, c.Summary)
				}
			}
		})
	}
}

// BenchmarkChecksWithoutAGPU runs every check that needs none on a 7 GB image that is in the engine.
func BenchmarkChecksWithoutAGPU(b *testing.B) {
	h := open(b)
	image := h.commit(b, torchStack)
	for b.Loop() {
		if verdict := h.verify(b, image, dataCentre).Verdict; verdict != report.Incomplete {
			b.Fatalf("the verdict is %s", verdict)
		}
	}
	b.ReportMetric(float64(must(h.engine.Client.ImageInspect(b.Context(), image)).Size)/1e9, "GB")
}
