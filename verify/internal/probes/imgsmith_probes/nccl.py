"""All-reduce across every visible GPU. One process drives all the ranks, so they need no rendezvous."""

from __future__ import annotations

import array
import ctypes
import time
from ctypes import c_size_t, c_void_p
from typing import Any, Callable, Protocol

from . import cuda, libraries

FLOAT32, SUM = 7, 0  # of ncclDataType_t and ncclRedOp_t
GROUP = 4


class Ranks(Protocol):
    def all_reduce(self) -> None: ...
    def wait(self) -> None: ...
    def read(self, rank: int) -> list[float]: ...


def contribution(rank: int) -> list[float]:
    return [float((rank + 1) * (place + 1)) for place in range(GROUP)]


class BareRanks:
    """One rank on each GPU, through NCCL's C interface."""

    def __init__(self, count: int, values: Callable[[int], list[float]], repeats: int) -> None:
        self.library = ctypes.CDLL(libraries.locate("libnccl") or "libnccl.so.2")
        self.library.ncclGetErrorString.restype = ctypes.c_char_p
        self.size = 4 * GROUP * repeats
        self.buffers = []
        for rank in range(count):
            cuda.use(rank)
            sent, received = cuda.allocate(self.size), cuda.allocate(self.size)
            cuda.call("cuMemcpyHtoD_v2", sent, array.array("f", values(rank)).tobytes() * repeats, c_size_t(self.size))
            cuda.call("cuMemsetD8_v2", received, 0, c_size_t(self.size))
            self.buffers.append((sent, received))
        self.communicators = (c_void_p * count)()
        self.call("ncclCommInitAll", self.communicators, count, None)

    def call(self, function: str, *arguments: object) -> None:
        code = getattr(self.library, function)(*arguments)
        if code:
            raise RuntimeError(f"{function}: {self.library.ncclGetErrorString(code).decode()}")

    def all_reduce(self) -> None:
        self.call("ncclGroupStart")
        for rank, (sent, received) in enumerate(self.buffers):
            communicator = c_void_p(self.communicators[rank])
            self.call("ncclAllReduce", sent, received, c_size_t(self.size // 4), FLOAT32, SUM, communicator, None)
        self.call("ncclGroupEnd")

    def wait(self) -> None:
        for rank in range(len(self.buffers)):
            cuda.use(rank)
            cuda.call("cuCtxSynchronize")

    def read(self, rank: int) -> list[float]:
        cuda.use(rank)
        return array.array("f", cuda.read(self.buffers[rank][1].value, self.size)).tolist()


def start(torch: bool, size: int) -> tuple[Ranks, int]:
    kind: Callable[..., Ranks] = BareRanks
    if torch:
        from . import pytorch

        kind = pytorch.Ranks
    count = cuda.device_count()
    return kind(count, contribution, size // (4 * GROUP)), count


def all_reduce(torch: bool) -> dict[str, Any]:
    """Gives, for each rank, the different groups of sums that it received. There should be one."""
    ranks, count = start(torch, 1 << 20)
    ranks.all_reduce()
    ranks.wait()
    received = []
    for rank in range(count):
        values = ranks.read(rank)
        groups = dict.fromkeys(tuple(values[at : at + GROUP]) for at in range(0, len(values), GROUP))
        received.append(list(groups)[:3])
    return {"received": received}


def bandwidth(torch: bool, size: int) -> dict[str, Any]:
    ranks, count = start(torch, size)
    seconds_each(ranks, 5)
    return {"ranks": count, "bytes": size, "seconds": seconds_each(ranks, 20)}


def seconds_each(ranks: Ranks, rounds: int) -> float:
    started = time.perf_counter()
    for _ in range(rounds):
        ranks.all_reduce()
    ranks.wait()
    return (time.perf_counter() - started) / rounds
