package verify

import (
	"slices"
	"strings"
)

var compilersProbe = probe("image_compilers.tools", nativeProcess)

var compilersCheck = check{
	id: "image.compilers", layer: "image", applies: standard(), needs: []string{imagePython},
	means: "Packages that compile at run time have their tools: a C compiler and `Python.h` for Triton, NVRTC and the CUDA headers for CuPy, " +
		"and `nvcc` for one that is largely CUDA source.",
	remedy: "Install the one that it names.",
	probes: always(compilersProbe), judge: on(compilersProbe.Name, judgeCompilers),
}

type compilerFacts struct {
	C, NVCC *struct {
		Packages []string
		Problem  string
	}
	CuPy *struct {
		Package, Library, NVRTC string
		Headers                 []string
	}
}

func judgeCompilers(s *subject, found compilerFacts) outcome {
	var all findings
	var present []string
	if c := found.C; c != nil && c.Problem != "" {
		// torch brings Triton whether or not anything will be compiled, and under conda no metadata says so.
		asked := slices.ContainsFunc(c.Packages, func(name string) bool { return slices.Contains(s.requested(), name) })
		all.add(failIf(asked && (s.isLocked() || !s.hasTorch()), "Triton, and so torch.compile, cannot build its launcher: %s", c.Problem).
			withFix("install gcc, the C library's headers and Python's (on Debian and Ubuntu: gcc libc6-dev python3-dev)"))
	} else if c != nil {
		present = append(present, "a C compiler for Triton")
	}
	if h := found.CuPy; h != nil && h.NVRTC == "" {
		all.add(fail("%s cannot compile kernels: the image has no %s that loads", h.Package, h.Library).
			withFix("name cupy in the recipe, or install NVRTC of that CUDA and put its folder on LD_LIBRARY_PATH"))
	} else if h != nil && len(h.Headers) == 0 && !older(h.NVRTC, "12.2") { // before, CuPy's own copies sufficed
		all.add(fail("%s cannot compile kernels: CUDA's headers (vector_types.h) are not where it looks", h.Package).
			withFix("install the CUDA runtime's wheel at version %s.*, or cuda-cudart-dev-%s", h.NVRTC, strings.ReplaceAll(h.NVRTC, ".", "-")))
	} else if h != nil {
		present = append(present, "NVRTC and headers for CuPy")
	}
	if n := found.NVCC; n != nil && n.Problem != "" {
		all.add(warn("%s compiles CUDA source at first use, but %s", strings.Join(n.Packages, " and "), n.Problem).
			withFix("use a devel base with CUDA_HOME=/usr/local/cuda, or install the package with its kernels built"))
	} else if n != nil {
		present = append(present, "nvcc for "+strings.Join(n.Packages, " and "))
	}
	if len(present) == 0 {
		return all.or(pass("no package is seen to compile at run time"))
	}
	return all.or(pass("found %s", strings.Join(present, ", ")))
}
