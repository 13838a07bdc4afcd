package facts

import "strings"

// TorchBuild is one release of torch, built for one CUDA.
type TorchBuild struct {
	Version string
	Variant string // such as cu128
	// OnPyPI is set for the build that a plain install gives. The others are on PyTorch's index.
	OnPyPI               bool
	PythonMin, PythonMax string
	Vision, Audio        string // the matching torchvision and torchaudio
	NCCL, CuDNN          string
	// Cubins and PTX are the compute capabilities that it holds code for.
	Cubins, PTX []string
	// NumPy1 is set when it cannot work with NumPy 2, which its wheel does not declare.
	NumPy1 bool
}

// TorchBuilds lists the known builds of torch, oldest first.
func TorchBuilds() []TorchBuild { return torchBuilds() }

var torchBuilds = table("torch.csv", func(r row) TorchBuild {
	return TorchBuild{
		Version: r["torch"], Variant: r["variant"], OnPyPI: r["pypi_default"] == "yes",
		PythonMin: r["python_min"], PythonMax: r["python_max"], Vision: r["torchvision"], Audio: r["torchaudio"],
		NCCL: r["nccl"], CuDNN: r["cudnn"],
		Cubins: r.list("sm"), PTX: strings.Fields(strings.TrimPrefix(r["ptx"], "none")), NumPy1: r["numpy"] == "<2",
	}
})

// CuPyBuild is one release of CuPy, built for one major version of CUDA.
type CuPyBuild struct {
	Version string
	Package string // such as cupy-cuda12x
	CUDAMin string
	// CUDATested is the newest CUDA that its documentation lists. It is not a limit.
	CUDATested           string
	PythonMin, PythonMax string
	NeedsNumPy2          bool
	CapabilityMin        string
}

// CuPyBuilds lists the known builds of CuPy, oldest first.
func CuPyBuilds() []CuPyBuild { return cupyBuilds() }

var cupyBuilds = table("cupy.csv", func(r row) CuPyBuild {
	return CuPyBuild{
		Version: r["cupy"], Package: r["package"], CUDAMin: r["cuda_min"], CUDATested: r["cuda_max_tested"],
		PythonMin: r["python_min"], PythonMax: r["python_max"],
		NeedsNumPy2: strings.HasPrefix(r["numpy_requires"], ">=2"), CapabilityMin: r["cc_min"],
	}
})
