package convert

import "regexp"

// condaToolkits are the packages whose version is CUDA's.
var condaToolkits = []string{"pytorch-cuda", "cudatoolkit", "cuda-version", "cuda", "cuda-toolkit", "cuda-nvcc", "cudatoolkit-dev", "cuda-compiler"}

// condaToPyPI holds the Python packages that PyPI knows by another name, and the tools that it has as wheels.
var condaToPyPI = map[string]string{
	"pytorch": "torch", "pytorch-gpu": "torch", "torchtriton": "triton", "tensorflow-gpu": "tensorflow",
	"opencv": "opencv-python", "py-opencv": "opencv-python", "matplotlib-base": "matplotlib", "seaborn-base": "seaborn",
	"pytables": "tables", "msgpack-python": "msgpack", "python-graphviz": "graphviz", "pyqt": "PyQt5", "ruamel_yaml": "ruamel.yaml",
	"brotli-python": "brotli", "python-xxhash": "xxhash", "python-lmdb": "lmdb",
	"python-tzdata": "tzdata", "python-fastjsonschema": "fastjsonschema", "python-flatbuffers": "flatbuffers", "dask-core": "dask",
	"pyg": "torch-geometric", "pytorch_geometric": "torch-geometric", "pytorch-scatter": "torch-scatter", "pytorch-sparse": "torch-sparse",
	"pytorch-cluster": "torch-cluster", "py-xgboost": "xgboost", "py-xgboost-gpu": "xgboost", "cmake": "cmake", "ninja": "ninja",
}

// condaToApt holds the programs that people install with conda to run them.
var condaToApt = map[string]string{
	"ffmpeg": "ffmpeg", "git": "git", "git-lfs": "git-lfs", "curl": "curl", "wget": "wget", "make": "make", "sox": "sox", "graphviz": "graphviz",
	"gcc": "gcc", "gcc_linux-64": "gcc", "c-compiler": "gcc", "gxx": "g++", "gxx_linux-64": "g++", "cxx-compiler": "g++", "compilers": "build-essential",
	"openmpi": "openmpi-bin", "nodejs": "nodejs", "openjdk": "default-jdk-headless", "unzip": "unzip", "libsndfile": "libsndfile1",
}

// condaSystem matches what conda installs because it cannot use the system's, or NVIDIA's wheels.
var condaSystem = regexp.MustCompile(`^(_.*|pip|conda(-.*)?|mamba|python_abi|cpuonly|pytorch-mutex|numpy-base|ninja-base|tensorflow-base|` +
	`mkl([-_].*)?|(open)?blas(-devel)?|intel-openmp|llvm-openmp|tbb|cuda-(cudart|cupti|libraries|nvrtc|nvtx|runtime|opencl|cccl).*|cudnn|nccl|magma.*|` +
	`lib(gcc|gomp|stdcxx|gfortran|ffi|uuid|zlib|sqlite|nsl|edit|iconv|png|tiff|webp|jpeg|deflate|cu|npp|nv|blas|cblas|lapack|openblas|xml2|uv|idn2|tasn1|unistring|expat|xcrypt).*|` +
	`libopencv|dataclasses|pywin32.*|win_inet_pton|wincertstore|pywinpty|appnope|vc(14_runtime)?|vs20.*|ucrt|m2w64-.*|msys2-.*|` +
	`ld_impl.*|ca-certificates|openssl|readline|ncurses|sqlite|tk|tzdata|xz|zlib|zstd|bzip2|lz4-c|jpeg|freetype|yaml)$`)
