package verify

import (
	"strings"
	"testing"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/report"
)

type object = map[string]any

// The facts of a healthy image, constructed. The gallery shows each of these checks failing on real ones.
func init() {
	for name, found := range map[string]any{
		settingsProbe.Name:       object{"machine": "amd64", "env": object{}},
		driverCopiesProbe.Name:   object{},
		networkProbe.Name:        object{},
		requirementsProbe.Name:   []requirement{},
		filesProbe.Name:          object{"files": 20000},
		linkageProbe.Name:        object{"traceable": true, "files": 200},
		librarySetProbe.Name:     object{"traceable": true, "files": 200},
		gpuCodeName:              []gpuPackage{},
		compilersProbe.Name:      object{},
		cachesProbe.Name:         []string{},
		identityProbe.Name:       []string{},
		"image_stranger.imports": object{},
	} {
		constructed[name] = found
	}
	for _, c := range imageChecks {
		failsElsewhere = append(failsElsewhere, c.id)
	}
}

func TestRequirementVersions(t *testing.T) {
	for _, test := range []struct {
		versions, installed string
		admitted            bool
	}{
		{"==2.8.0", "2.8.0+cu128", true}, {"==2.8.0+cu126", "2.8.0+cu128", false}, {"<2,>=1.6", "2.0.1", false}, {">=2", "2.1.0rc1", true},
		{"~=2.19.0", "2.20.0", false}, {"==12.*", "12.8.90", true}, {"<6.0.0dev,!=4.21.0", "5.29.5", true}, {">=1", "1.0-ubuntu1", true}, {"", "1", true},
	} {
		if got := (requirement{Versions: test.versions}).admits(test.installed); got != test.admitted {
			t.Errorf("%s admits %s: %t", test.versions, test.installed, got)
		}
	}
}

func TestRequirementsThatNeedNotHold(t *testing.T) {
	r := promised(t, "torch-cupy")
	r.says(requirementsProbe.Name, []requirement{{"torch", "numpy", "<1"}})
	expect(t, r.verify(), requirementsCheck.id, report.Fail, "torch needs numpy<1")
	r.set(packagesProbe.Name, "installers", object{"torch": "conda"})
	expect(t, r.verify(), requirementsCheck.id, report.Warn, "torch needs numpy<1")
	r.options.Promise.Overrides = []string{"numpy"}
	expect(t, r.verify(), requirementsCheck.id, report.Pass, "")
}

func TestAPlugInWithoutItsHostOnlyWarns(t *testing.T) {
	r := promised(t, "torch-cupy")
	r.raises(importName("torchvision"), "ModuleNotFoundError: No module named 'matplotlib'")
	expect(t, r.verify(), importsCheck.id, report.Fail, "matplotlib")
	r.set(packagesProbe.Name, "unrequired", []string{})
	expect(t, r.verify(), importsCheck.id, report.Warn, "matplotlib")
	r.raises(importName("torchvision"), "ModuleNotFoundError: No module named 'torchvision.io'")
	expect(t, r.verify(), importsCheck.id, report.Fail, "torchvision.io")
}

func TestALockedPackageInstalledAgain(t *testing.T) {
	r := promised(t, "torch-cupy")
	installers := object{}
	for _, locked := range r.options.Promise.Packages {
		installers[locked.Name] = ownInstaller
	}
	r.set(packagesProbe.Name, "installers", installers)
	expect(t, r.verify(), lockCheck.id, report.Pass, "")
	installers["numpy"] = "pip"
	expect(t, r.verify(), lockCheck.id, report.Fail, "numpy was installed again, by pip")
}

func TestTheHostsDriverIsNotTheImages(t *testing.T) {
	const system, compat = "/usr/lib/x86_64-linux-gnu/", "/usr/local/cuda/compat/"
	libcuda := func(folder, version, through string, mounted bool) []driverCopy {
		return []driverCopy{{folder + "libcuda.so.1", folder + "libcuda.so." + version, through, mounted}}
	}
	for name, test := range map[string]struct {
		found driverCopyFacts
		want  report.Status
	}{
		"mounted":               {driverCopyFacts{Copies: libcuda(system, "580.1", "a system folder", true)}, report.Pass},
		"of the host's version": {driverCopyFacts{Copies: libcuda(system, "580.1", "a system folder", false), HostDriver: "580.1"}, report.Pass},
		"of another version":    {driverCopyFacts{Copies: libcuda(system, "535.1", "a system folder", false), HostDriver: "580.1"}, report.Fail},
		"compat, turned on":     {driverCopyFacts{Copies: libcuda(compat, "590.1", "/etc/ld.so.conf.d/00-compat-1.conf", false), CompatEnabled: true}, report.Pass},
		"compat, forced":        {driverCopyFacts{Copies: libcuda(compat, "590.1", "LD_LIBRARY_PATH", false), CompatEnabled: true}, report.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			r := promised(t, "torch-cupy")
			r.says(driverCopiesProbe.Name, test.found)
			expect(t, r.verify(), driverCopiesCheck.id, test.want, "")
		})
	}
}

func TestWhichCodeServesAGPU(t *testing.T) {
	for _, test := range []struct {
		code, gpu, cuda string
		runs            bool
	}{
		{"sm_80", "8.9", "", true}, {"sm_86", "8.0", "", false}, {"sm_80", "9.0", "", false}, {"sm_90", "10.0", "", false},
		{"sm_90a", "9.0", "", true}, {"sm_100a", "10.3", "", false}, {"sm_100f", "10.3", "", true}, {"sm_100f", "12.0", "", false},
		{"compute_90@8.7", "12.0", "12.8", true}, {"compute_80@7.8", "9.0", "11.8", true}, {"compute_75@9.0", "8.0", "13.0", true},
		{"compute_90a@8.4", "10.0", "", false}, {"compute_100f@8.8", "12.0", "", false}, {"compute_90@8.4", "8.9", "", false},
	} {
		if runs, cuda := (gpuFile{Code: []string{test.code}}).serves(test.gpu); runs != test.runs || cuda != test.cuda {
			t.Errorf("%s on %s: runs %t, needs CUDA %q", test.code, test.gpu, runs, cuda)
		}
	}
}

func TestGPUCodeAgainstTheTargets(t *testing.T) {
	ampere, volta := gpuFile{File: "a.so", Module: true, Code: []string{"sm_80"}}, gpuFile{File: "v.so", Module: true, Code: []string{"sm_70"}}
	for _, test := range []struct {
		files  []gpuFile
		status report.Status
		says   string
	}{
		{[]gpuFile{ampere, volta}, report.Warn, "v.so has no code for A100"},
		{[]gpuFile{ampere, {File: "core.so", Linked: true, Code: volta.Code}}, report.Fail, "core.so has no code for A100"},
		{[]gpuFile{ampere, {Module: true, Code: []string{"sm_90a"}}}, report.Pass, "covers 1 target"},
		{[]gpuFile{{Code: ampere.Code, CUDAMajor: "13"}}, report.Fail, "CUDA 13, which driver 535 cannot run"},
		{[]gpuFile{{Code: []string{"sm_80", "compute_80@9.0"}}}, report.Fail, "CUDA 13, which driver 535 cannot run"},
	} {
		r := promised(t, "torch-cupy")
		r.options.Promise.Targets = recipes.Targets{Driver: "535", GPUs: []recipes.TargetGPU{{Name: "A100", Capability: "8.0"}}}
		r.says(gpuCodeName, []object{{"name": "p", "files": test.files}})
		expect(t, r.verify(), gpuCodeCheck.id, test.status, test.says)
	}
}

func TestNVIDIARequire(t *testing.T) {
	const require = "cuda>=12.8 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=550,driver<551"
	for _, test := range []struct {
		require, gpu, driver string
		starts               bool
	}{
		{require, "H100", "570", true}, {require, "H100", "535", true}, {require, "H100", "535.54.03", true}, {require, "H100", "545", false},
		{require, "RTX 4090", "550", false}, {require, "RTX 4090", "", true}, {"arch>=9.1", "H100", "", false}, {"driver>=535.100", "H100", "535.54", false},
	} {
		targets := recipes.Targets{Driver: test.driver, GPUs: []recipes.TargetGPU{{Name: test.gpu, Capability: "9.0"}}}
		if refused := refusedTargets(map[string]string{"NVIDIA_REQUIRE_CUDA": test.require}, targets); (len(refused) == 0) != test.starts {
			t.Errorf("%+v: %v", test, refused)
		}
	}
}

func TestSettingsThatTheToolkitsHookCannotRead(t *testing.T) {
	for version, starts := range map[string]bool{"12.8.1": true, "12": true, "cu128": false} {
		if refused := refusedTargets(map[string]string{"CUDA_VERSION": version}, recipes.Targets{Driver: "570"}); (len(refused) == 0) != starts {
			t.Errorf("%s: %v", version, refused)
		}
	}
	for setting, starts := range map[string]bool{"compute, utility": true, "compute utility": false} {
		if refused := capabilityProblems(setting, nil); (len(refused) == 0) != starts {
			t.Errorf("%s: %v", setting, refused)
		}
	}
}

func TestAdmitsLoopback(t *testing.T) {
	for list, want := range map[string]bool{"^docker0": true, "^lo,docker": false, "^=docker0,lo": false, "eth": false, "eth0,lo": true, "=l": false} {
		if admitsLoopback(list) != want {
			t.Errorf("%s: want %t", list, want)
		}
	}
}

func TestOverwrittenFilesThatOnlyWarn(t *testing.T) {
	conflict := func(code bool, stale ...string) object {
		return object{"conflicts": []object{{"file": "x.py", "code": code, "packages": []string{"a", "b"}, "overwritten": []string{"a"}, "stale": stale}}}
	}
	r := promised(t, "torch-cupy")
	r.says(filesProbe.Name, conflict(true, "a"))
	expect(t, r.verify(), filesCheck.id, report.Warn, "the hashes of a are stale")
	r.says(filesProbe.Name, conflict(false))
	expect(t, r.verify(), filesCheck.id, report.Warn, "that of a is overwritten")
}

func TestAShadowAsNewAsTheWheelOnlyWarns(t *testing.T) {
	for version, want := range map[string]report.Status{"2.28.3": report.Warn, "2.30.1": report.Warn, "2.16.2": report.Fail, "2": report.Fail} {
		r := promised(t, "torch-cupy")
		r.set(librarySetProbe.Name, "shadowed", []shadowedLibrary{{Holder: "nvidia-nccl-cu13", Loaded: "/lib/libnccl.so.2", Real: "/lib/libnccl.so." + version}})
		expect(t, r.verify(), librarySetCheck.id, want, "take /lib off")
	}
}

func TestPlatform(t *testing.T) {
	for says, found := range map[string]settingFacts{
		"but linux/amd64 is promised": {Platform: "linux/arm64/v8", Machine: "arm64"},
		"Python is built for arm64":   {Platform: "linux/amd64", Machine: "arm64"},
		"musl":                        {Platform: "linux/amd64", Machine: "amd64", Musl: true},
	} {
		if problems := found.platformProblems("linux/amd64"); len(problems) != 1 || !strings.Contains(problems[0].summary, says) {
			t.Errorf("%+v: %v", found, problems)
		}
	}
}
