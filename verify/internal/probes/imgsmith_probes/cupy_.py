"""CuPy, in a process without torch, whose libraries would hide any that CuPy lacks."""

from __future__ import annotations

import sys
from typing import Any

import cupy
import numpy

from . import cuda, libraries, memory, traces

# The header is there because CuPy's own kernels need it, and an image may well lack it.
SOURCE = """
#include <cuda_fp16.h>
extern "C" __global__ void saxpy(const float* x, const float* y, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = __half2float(__float2half(3.0f)) * x[i] + y[i];
}
"""
BLOCKS, THREADS = 16, 256


def build() -> dict[str, Any]:
    return {"version": cupy.__version__}


def compiler() -> dict[str, Any]:
    """CuPy links its runtime in, so the CUDA that it takes from the image is NVRTC's."""
    from cupy.cuda import nvrtc

    major, minor = nvrtc.getVersion()
    return {"path": libraries.mapped("libnvrtc"), "version": f"{major}.{minor}"}


def kernel() -> dict[str, Any]:
    x, y = numpy.random.RandomState(1).standard_normal((2, BLOCKS * THREADS)).astype(numpy.float32)
    reference = 3 * x.astype(numpy.float64) + y
    errors = []
    for gpu in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(gpu):
            out = cupy.zeros(x.size, dtype=cupy.float32)
            cupy.RawKernel(SOURCE, "saxpy")((BLOCKS,), (THREADS,), (cupy.asarray(x), cupy.asarray(y), out))
            # The negation is one of CuPy's own kernels, compiled with all its headers.
            error = abs((-out).get() + reference).max() / abs(reference).max()
        errors.append({"gpu": gpu, "type": "float32", "error": float(error)})
    return {"errors": errors, "torch_imported": "torch" in sys.modules}


class Allocator:
    """CuPy's default pool on one GPU, as the memory probes see it."""

    refusal = MemoryError

    def __init__(self, gpu: int) -> None:
        cupy.cuda.Device(gpu).use()
        self.pool = cupy.get_default_memory_pool()
        self.extents: set[tuple[int, int]] = set()

    def name(self) -> str:
        return type(self.pool).__name__

    def allocate(self, size: int) -> Any:
        block = self.pool.malloc(size)
        self.extents.add(cuda.extent(block.ptr))
        return block

    def segments(self, blocks: list[Any]) -> list[list[int]]:
        """The pool has no map of its own, so the driver is asked which of its allocations still stand."""
        standing = sorted(extent for extent in self.extents if cuda.extent(extent[0]) == extent)
        spans = sorted((block.ptr, block.mem.size) for block in blocks)
        return [traces.lay_out(start, size, spans) for start, size in standing]

    def write_and_read(self, block: Any, value: int) -> list[int]:
        view = cupy.ndarray(block.mem.size, cupy.uint8, block)
        block.memset(value, view.size)
        return [int(view[0]), int(view[-1])]

    def reserved(self) -> int:
        return int(self.pool.total_bytes())

    def release(self) -> None:
        self.pool.free_all_blocks()

    def limit(self, size: int | None) -> None:
        self.pool.set_limit(size=size or 0)


def release(size: int) -> dict[str, Any]:
    return memory.release(size, Allocator)


def fragmentation(cap: int) -> dict[str, Any]:
    return traces.measure(Allocator(0), cap)
