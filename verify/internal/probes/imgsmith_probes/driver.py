"""What the container has of the host's driver, and whether a kernel runs on each GPU."""

from __future__ import annotations

import array
import ctypes
import glob
import os
import re
import subprocess
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from . import cuda, libraries

SETTINGS = ("CUDA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "LD_LIBRARY_PATH")
DRIVER_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib/wsl/lib")
COMPUTE_MODE, CAPABILITY_MAJOR, CAPABILITY_MINOR = 20, 75, 76  # of CUdevice_attribute
THREADS = 16

# Each thread stores the square of its number. The driver compiles this for any GPU since Maxwell.
SQUARES = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry squares(.param .u64 out) {
    .reg .b32 %r<2>;
    .reg .b64 %a<2>;
    ld.param.u64 %a0, [out];
    cvta.to.global.u64 %a0, %a0;
    mov.u32 %r0, %tid.x;
    mul.lo.u32 %r1, %r0, %r0;
    mul.wide.u32 %a1, %r0, 4;
    add.u64 %a0, %a0, %a1;
    st.global.u32 [%a0], %r1;
    ret;
}
"""


def host(smi: list[str]) -> dict[str, Any]:
    """What the runtime gave the container, learnt without the libcuda that the image may shadow."""
    try:
        done = subprocess.run(smi, check=False, input="", capture_output=True, errors="replace")
        answer = {"exit_code": done.returncode, "output": (done.stdout or done.stderr)[-4000:]}
    except OSError as error:
        answer = {"exit_code": 127, "output": str(error)}
    module = Path("/proc/driver/nvidia/version")
    version = re.search(r"\s(\d{3,}\.\d+(\.\d+)?)\s", module.read_text() if os.access(module, os.R_OK) else "")
    return {
        "smi": answer,
        "kernel_module": version.group(1) if version else "",
        "device_files": sorted(glob.glob("/dev/nvidia*") + glob.glob("/dev/dxg")),
        "libcuda_files": sorted(path for folder in DRIVER_FOLDERS for path in glob.glob(folder + "/libcuda.so.1")),
        "env": {name: os.environ[name] for name in SETTINGS if name in os.environ},
    }


def gpus() -> dict[str, Any]:
    os.environ.pop("CUDA_DISABLE_PTX_JIT", None)  # a fair setting for an image, but our kernel is PTX
    facts: dict[str, Any] = {"gpus": []}
    try:
        cuda.library()
        path = libraries.mapped("libcuda")
        facts.update(libcuda=path, mounted=is_mounted(path))
        count = cuda.device_count()
        facts["api_version"] = cuda.integer("cuDriverGetVersion")
        facts["gpus"] = [describe(index) for index in range(count)]
    except (OSError, AttributeError, cuda.CudaError) as error:
        facts.update(error=str(error), code=getattr(error, "code", 0))
    return facts


def is_mounted(path: str) -> bool:
    """Says whether a file came from outside the image."""
    points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
    return any(os.fsencode(path + "/").startswith(point + b"/") for point in points)


def describe(index: int) -> dict[str, Any]:
    device = cuda.integer("cuDeviceGet", index)
    name, total = ctypes.create_string_buffer(256), c_size_t()
    cuda.call("cuDeviceGetName", name, len(name), device)
    cuda.call("cuDeviceTotalMem_v2", byref(total), device)
    mode, major, minor = (
        cuda.integer("cuDeviceGetAttribute", attribute, device)
        for attribute in (COMPUTE_MODE, CAPABILITY_MAJOR, CAPABILITY_MINOR)
    )
    facts = {"name": name.value.decode(), "capability": f"{major}.{minor}", "memory_bytes": total.value}
    facts["exclusive"] = mode != 0
    try:
        cuda.use(index)
        facts["free_bytes"] = cuda.free_bytes()
        facts["squares"] = squares()
    except cuda.CudaError as error:
        facts.update(error=str(error), code=error.code)
    return facts


def squares() -> list[int]:
    module, kernel, out = c_void_p(), c_void_p(), cuda.allocate(4 * THREADS)
    cuda.call("cuModuleLoadData", byref(module), SQUARES)
    cuda.call("cuModuleGetFunction", byref(kernel), module, b"squares")
    parameters = (c_void_p * 1)(ctypes.addressof(out))
    cuda.call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    cuda.call("cuCtxSynchronize")
    return array.array("I", cuda.read(out.value, 4 * THREADS)).tolist()
