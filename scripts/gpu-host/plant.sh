#!/usr/bin/env bash
# Makes the files behind the planted faults. They do nothing until a variable names them.
#
# Usage: plant.sh FOLDER
set -euo pipefail

stubs=${CUDA_HOME:-/usr/local/cuda}/lib64/stubs
mkdir -p "$1"/{cuda,nvml}/stubs
cp "$stubs/libcuda.so" "$1/cuda/stubs/libcuda.so.1"
cp "$stubs/libnvidia-ml.so" "$1/nvml/stubs/libnvidia-ml.so.1"

# Preloaded, this has cuBLAS and cuDNN report success for work that they never did.
printf 'int %s(void) { return 0; }\n' cublasSgemm_v2 cublasGemmEx cublasLtMatmul cudnnBackendExecute |
	gcc -shared -fPIC -x c -o "$1/idle.so" -
