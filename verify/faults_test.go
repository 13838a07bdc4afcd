package verify

import (
	"slices"
	"strings"
	"testing"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/internal/probes"
	"github.com/imgsmith/imgsmith/verify/report"
	"github.com/imgsmith/imgsmith/verify/runner"
)

func sets(probe, path string, value any) func(*replay) {
	return func(r *replay) { r.set(probe, path, value) }
}

func raises(probe, message string) func(*replay) {
	return func(r *replay) { r.raises(probe, message) }
}

func ends(probe string, kind probes.Kind) func(*replay) {
	return func(r *replay) { r.breaks(probe, probes.Failure{Kind: kind, Message: "it ended in a " + string(kind)}) }
}

func asks(settings recipes.Verify) func(*replay) {
	return func(r *replay) { r.options.Promise.Verify = settings }
}

func both(alterations ...func(*replay)) func(*replay) {
	return func(r *replay) {
		for _, alter := range alterations {
			alter(r)
		}
	}
}

// cudaFails has libcuda, if any, loaded from a path and not start.
func cudaFails(libcuda, message string, code int) func(*replay) {
	return sets(gpusProbe.Name, "", map[string]any{"libcuda": libcuda, "mounted": libcuda == hostLibcuda, "error": message, "code": code})
}

const (
	hostLibcuda = "/usr/local/nvidia/lib64/libcuda.so.580.178.04"
	noLibcuda   = "libcuda.so.1: cannot open shared object file: No such file or directory"
)

var twoGPUs = (*replay).addGPU

// imageFaults alter the recording of a healthy image. Each names the lowest check that must not pass.
var imageFaults = []struct {
	check  string
	status report.Status
	says   string
	alter  func(*replay)
}{
	{"image.python", report.Fail, "no Python", (*replay).withoutPython},
	{"image.python", report.Error, "exit code 1 before it reported: no encodings", func(r *replay) {
		r.withoutPython()
		r.commands["python"] = runner.Result{ExitCode: 1, Stderr: []byte("Fatal\nno encodings\n")}
	}},
	{"image.python", report.Fail, "does not start: unsupported capabilities", func(r *replay) {
		refused := runner.Result{ExitCode: runner.ExitCannotStart, Stderr: []byte("unsupported capabilities")}
		r.commands["python"], r.commands["nvidia-smi"] = refused, refused
	}},
	{"image.lock", report.Fail, "numpy is 1.26.4, but 2.5.2 is locked", sets(packagesProbe.Name, "versions/numpy", "1.26.4")},
	{"image.lock", report.Fail, "pillow 12.3.0 is missing", sets(packagesProbe.Name, "versions/pillow", nil)},
	{"image.lock", report.Warn, "not locked: rich 14.0", sets(packagesProbe.Name, "versions/rich", "14.0")},
	{"image.lock", report.Fail, "requires this check", both(sets(packagesProbe.Name, "versions/rich", "14.0"), asks(recipes.Verify{Require: []string{"image.lock"}}))},
	{"image.requirements", report.Fail, "a needs b<2, but 2.1 is installed",
		sets(requirementsProbe.Name, "unmet", []any{map[string]string{"package": "a", "needs": "b<2", "installed": "2.1"}})},
	{"image.requirements", report.Warn, "not compared", sets(requirementsProbe.Name, "readable", false)},
	{"image.imports", report.Fail, "torchvision: ImportError: libGL.so.1", raises(importName("torchvision"), "ImportError: libGL.so.1: cannot open")},
	{"image.imports", report.Fail, "libcuda.so.1", raises(importName("torchvision"), "ImportError: "+noLibcuda)},
	{"image.imports", report.Error, "crash", ends(importName("torchvision"), probes.Crash)},

	{"driver.gpus", report.Fail, "in place of the host's driver", cudaFails("/usr/lib/libcuda.so.470.1", "cuInit returned 803", 803)},
	{"driver.gpus", report.Fail, "in place of the host's driver", cudaFails("/usr/local/cuda/compat/libcuda.so.570.1", "cuInit returned 803", 803)},
	{"driver.gpus", report.Fail, "file too short", cudaFails("", "/usr/lib/libcuda.so.1: file too short", 0)},
	{"driver.gpus", report.Fail, "keep /usr/local/nvidia/lib64 on LD_LIBRARY_PATH", cudaFails("", noLibcuda, 0)},
	{"driver.gpus", report.Fail, "NVIDIA_DRIVER_CAPABILITIES=utility", both(cudaFails("", noLibcuda, 0),
		sets(hostProbe.Name, "libcuda_files", nil), sets(hostProbe.Name, "env/NVIDIA_DRIVER_CAPABILITIES", "utility"))},
	{"driver.gpus", report.Warn, "hides all but 1 of the 2", func(r *replay) {
		r.set(hostProbe.Name, "smi/output", strings.Repeat(r.smiOutput(), 2))
		r.set(hostProbe.Name, "env/CUDA_VISIBLE_DEVICES", "0")
	}},
	{"driver.gpus", report.Warn, "will not work with another", both(sets(gpusProbe.Name, "libcuda", "/opt/libcuda.so.1"), sets(gpusProbe.Name, "mounted", false))},
	{"driver.gpus", report.Error, "crash", ends(gpusProbe.Name, probes.Crash)},
	{"driver.kernel", report.Fail, "ptxjitcompiler", both(sets(gpusProbe.Name, "gpus/0/squares", nil), sets(gpusProbe.Name, "gpus/0/code", 221))},

	{"torch.cuda-build", report.Fail, "not a CUDA build", sets(torchProbe.Name, "cuda", "")},
	{"torch.cuda-build", report.Fail, "CUDA 12.8 is loaded", sets(torchProbe.Name, "cuda", "12.8")},
	{"torch.cuda-build", report.Fail, "torch 2.10.0 for", sets(torchProbe.Name, "version", "2.10.0+cu130")},
	{"torch.cuda-build", report.Error, "no sense", sets(torchProbe.Name, "", "nonsense")},
	{"torch.matmul", report.Fail, "wrong float32", sets(matmulProbe.Name, "errors/0/error", 1e-3)},
	{"torch.matmul", report.Fail, "wrong float16", sets(matmulProbe.Name, "errors/1/error", 1e30)},
	{"torch.matmul", report.Fail, "wrong bfloat16 results on GPU 1", both(twoGPUs, sets(matmulProbe.Name, "errors/5/error", 0.1))},
	{"torch.matmul", report.Fail, "no float32 result", sets(matmulProbe.Name, "errors/0/error", nil)},
	{"torch.matmul", report.Fail, "targets.gpus", raises(matmulProbe.Name, "RuntimeError: CUDA error: no kernel image is available")},
	{"torch.matmul", report.Fail, "out of memory", func(r *replay) {
		r.breaks(matmulProbe.Name, probes.Failure{Kind: probes.Exception, Message: "CUDA out of memory", GPUFreeBytes: new(int64(70 * gib))})
	}},
	{"torch.backward", report.Fail, "wrong float32", sets(backwardProbe.Name, "errors/0/error", 0.05)},
	{"torch.backward", report.Error, "timeout", ends(backwardProbe.Name, probes.Timeout)},
	{"cudnn.version", report.Fail, "cuDNN 9.1.0 is loaded from /opt/venv", sets(libraryName("cudnn"), "version", "9.1.0")},
	{"cudnn.convolution", report.Fail, "wrong float32", sets(convolutionProbe.Name, "errors/0/error", 1)},
	{"cudnn.convolution", report.Fail, "does not use cuDNN", sets(convolutionProbe.Name, "cudnn_used", false)},
	{"cupy.import", report.Fail, "CuPy 13.6.0 is loaded", sets(cupyBuildProbe.Name, "version", "13.6.0")},
	{"cupy.import", report.Fail, "libnvrtc.so.13", raises(nvrtcProbe.Name, "OSError: libnvrtc.so.13: cannot open shared object file")},
	{"cupy.kernel", report.Fail, "CUDA headers", raises(cupyKernelProbe.Name, "CompileException: cannot open source file cuda_fp16.h")},
	{"cupy.kernel", report.Fail, "wrong float32", sets(cupyKernelProbe.Name, "errors/0/error", 0.5)},
	{"cupy.kernel", report.Warn, "with torch loaded", sets(cupyKernelProbe.Name, "torch_imported", true)},

	{"nccl.version", report.Fail, "NCCL 2.25.1 is loaded", sets(libraryName("nccl"), "version", "2.25.1")},
	{"nccl.version", report.Fail, "no NCCL", sets(libraryName("nccl"), "version", "")},
	{"nccl.all-reduce", report.Fail, "rank 0 received", sets(allReduceName, "received", [][][]int{{{1, 2, 3, 4}, {0, 0, 0, 0}}})},
	{"nccl.all-reduce", report.Fail, "rank 1 received", both(twoGPUs, sets(allReduceName, "received", [][][]int{{{3, 6, 9, 12}}, {{2, 4, 6, 8}}}))},
	{"nccl.all-reduce", report.Fail, "there are 2 GPUs", both(twoGPUs, sets(allReduceName, "received", [][][]int{{{1, 2, 3, 4}}}))},
	{"nccl.all-reduce", report.Error, "NCCL_P2P_DISABLE", ends(allReduceName, probes.Timeout)},
	{"nccl.bandwidth", report.Fail, "100.0 GB/s", both(twoGPUs, asks(recipes.Verify{NCCL: recipes.NCCLLimits{MinBusBandwidth: 101}}))},

	{"memory.fragmentation", report.Fail, "expandable_segments:True", asks(recipes.Verify{Fragmentation: recipes.Fragmentation{MaxWaste: new(0.3)}})},
	{"memory.fragmentation", report.Warn, "ignores it", sets(fragmentationProbe.Name, "setting", expandableSegments)},
	{"memory.cupy-pool", report.Error, "no sense", sets(cupyPoolProbe.Name, "traces", nil)},
	{"memory.release", report.Fail, "kept 1.0 GiB", sets(releaseName, "gpus/0/0/kept", gib)},
	{"memory.release", report.Fail, "gave back [165 0]", sets(releaseName, "gpus/0/2/read", []int{165, 0})},
	{"memory.release", report.Fail, "did not return", freeAfter(148387266560, 148387266560, 148387266560)},
	{"memory.release", report.Warn, "other activity", freeAfter(148387266560, 140e9, 149e9)},
	{"memory.allocators", report.Error, "crash", both(ends(allocatorName(""), probes.Crash), func(r *replay) { r.options.Level = report.Full })},

	{"recipe.tuple", report.Fail, "the OS is debian12, but ubuntu24.04", sets(pythonProbe.Name, "os", "debian12")},
	{"recipe.tuple", report.Fail, "Python is 3.11", sets(pythonProbe.Name, "version", "3.11.2")},
	{"recipe.tuple", report.Fail, "CUDA is 13.1", sets(libraryName("cudart"), "version", "13.1")},
	{"recipe.tuple", report.Fail, "NCCL is 2.25.1", both(sets(libraryName("nccl"), "version", "2.25.1"), asks(recipes.Verify{Skip: map[string]string{ncclVersion: "why not"}}))},
	{"recipe.targets", report.Skip, "A100", func(r *replay) {
		r.options.Promise.Targets.GPUs = []recipes.TargetGPU{{Name: "A100", Capability: "8.0"}}
		r.options.Promise.Verify.RequireTargets = true
	}},
	{"own", report.Fail, "exit code 3: no data", ownCheck(runner.Result{ExitCode: 3, Stderr: []byte("loading\nno data\n")})},
	{"own", report.Fail, "out of memory", ownCheck(runner.Result{ExitCode: 1, Stderr: []byte("CUDA out of memory")})},
	{"own", report.Error, "300 s", ownCheck(runner.Result{TimedOut: true})},
}

func freeAfter(a, b, c int64) func(*replay) {
	return both(sets(releaseName, "gpus/0/0/free_after", a), sets(releaseName, "gpus/0/1/free_after", b), sets(releaseName, "gpus/0/2/free_after", c))
}

func ownCheck(result runner.Result) func(*replay) {
	return func(r *replay) {
		r.options.Promise.Verify.Checks = []recipes.Check{{ID: "own", Command: []string{"train"}, GPU: true}}
		r.commands["train"], r.commands["nvidia-smi"] = result, runner.Result{Stdout: []byte(r.smiOutput())}
	}
}

func TestFaultsOfTheImage(t *testing.T) {
	verdicts := map[report.Status]report.Verdict{report.Fail: report.Failed, report.Error: report.Failed, report.Warn: report.Passed, report.Skip: report.Incomplete}
	for _, test := range imageFaults {
		t.Run(test.check+" "+test.says, func(t *testing.T) {
			r := promised(t, "torch-cupy")
			test.alter(r)
			result := r.verify()
			expect(t, result, test.check, test.status, test.says)
			expectVerdict(t, result, verdicts[test.status])
			if broken := ids(result, report.Fail, report.Error); len(broken) > 0 && broken[0] != test.check {
				t.Errorf("the lowest broken check is %s", broken[0])
			}
		})
	}
}

func TestEveryCheckHasAFault(t *testing.T) {
	var tested []string
	for _, test := range imageFaults {
		if test.status != report.Warn {
			tested = append(tested, test.check)
		}
	}
	for _, c := range builtIn() {
		if !slices.Contains(tested, c.id) {
			t.Errorf("no test keeps %s from passing", c.id)
		}
	}
}

func TestFaultsOfTheHost(t *testing.T) {
	noSMI := sets(hostProbe.Name, "smi", smiAnswer{ExitCode: runner.ExitNotFound})
	kernelFails := func(code int) func(*replay) {
		return both(sets(gpusProbe.Name, "gpus/0/squares", nil), sets(gpusProbe.Name, "gpus/0/code", code))
	}
	for says, alter := range map[string]func(*replay){
		"given no driver":              both(noSMI, sets(hostProbe.Name, "device_files", nil), cudaFails("", noLibcuda, 0)),
		"Podman":                       both(noSMI, sets(hostProbe.Name, "device_files", nil), cudaFails("/stubs/libcuda.so", "stub", 34)),
		"NVML: Unknown Error":          both((*replay).withoutPython, smiSays(255, "Failed to initialize NVML: Unknown Error")),
		"needs NVIDIA driver 590.44":   func(r *replay) { r.options.Promise.MinDriver = "590.44" },
		"nvidia-smi does not answer":   ends(hostProbe.Name, probes.Timeout),
		"not the driver's libcuda":     both(cudaFails("", noLibcuda, 0), sets(hostProbe.Name, "libcuda_files", nil)),
		"fabricmanager":                cudaFails(hostLibcuda, "cuInit returned 802", 802),
		"reboot":                       cudaFails(hostLibcuda, "cuInit returned 803", 803),
		"nvidia-modprobe":              both(cudaFails(hostLibcuda, "cuInit returned 999", 999), sets(hostProbe.Name, "device_files", []string{"/dev/nvidiactl"})),
		"forward compatibility":        cudaFails("/usr/local/cuda/compat/libcuda.so.590.44.01", "cuInit returned 804", 804),
		"to itself":                    kernelFails(46),
		"the GPU is busy":              kernelFails(2),
		"its results are wrong":        sets(gpusProbe.Name, "gpus/0/squares", make([]int, 16)),
		"has taken the GPU":            raises(matmulProbe.Name, "CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
		"not in working order":         raises(cupyKernelProbe.Name, "cudaErrorECCUncorrectable: uncorrectable ECC error encountered"),
		"too old for the image's CUDA": both(sets(gpusProbe.Name, "api_version", 12020), raises(matmulProbe.Name, "The NVIDIA driver on your system is too old")),
		"only 200 MiB": func(r *replay) {
			r.breaks(releaseName, probes.Failure{Kind: probes.Exception, Message: "CUDA out of memory", GPUFreeBytes: new(int64(200 << 20))})
		},
		"only 9.0 MiB": both(ownCheck(runner.Result{ExitCode: 1, Stderr: []byte("CUDA out of memory")}), smiSays(0, "580.178.04, 143771, 9, NVIDIA H200")),
	} {
		t.Run(says, func(t *testing.T) {
			r := promised(t, "torch-cupy")
			alter(r)
			result, err := Run(t.Context(), r, r.options)
			if expectFault(t, err, fault.ExitHost, says); result != nil {
				t.Errorf("the image got the verdict %s", result.Verdict)
			}
		})
	}
}

func smiSays(exitCode int, output string) func(*replay) {
	return func(r *replay) { r.commands["nvidia-smi"] = runner.Result{ExitCode: exitCode, Stdout: []byte(output)} }
}

func expectFault(t *testing.T, err error, exit int, says string) {
	t.Helper()
	if fault.ExitCode(err) != exit || !strings.Contains(err.Error(), says) || fault.List(err)[0].Fix == "" {
		t.Errorf("got exit %d: %v; want exit %d, a fix and %q", fault.ExitCode(err), err, exit, says)
	}
}

func TestFaultsPlantedOnARealGPU(t *testing.T) {
	for recording, says := range map[string]string{"stub-libcuda": "is a stub", "gpus-hidden": `CUDA_VISIBLE_DEVICES="" hides`} {
		result := promised(t, recording).verify()
		expectVerdict(t, result, report.Failed)
		expect(t, result, driverGPUs, report.Fail, says)
		expect(t, result, "torch.matmul", report.Skip, "needs driver.kernel")
		expect(t, result, torchBuild, report.Pass, "CUDA 13.0")
	}
	busy := recorded(t, "gpu-busy")
	_, err := Run(t.Context(), busy, Options{})
	expectFault(t, err, fault.ExitHost, "only 976 MiB")
}
