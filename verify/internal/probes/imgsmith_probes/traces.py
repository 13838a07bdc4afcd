"""Replays fixed allocation traces under a cap, so that the figures are the same on any GPU."""

from __future__ import annotations

import random
from typing import Any, Callable, Iterator, Protocol, Tuple

MIB = 1 << 20

# Gives a named block a size, in place of what it had. Size 0 frees it.
Event = Tuple[str, int]


class Allocator(Protocol):
    @property
    def refusal(self) -> type[Exception]: ...
    def name(self) -> str: ...
    def allocate(self, size: int) -> Any: ...
    def reserved(self) -> int: ...
    def release(self) -> None: ...
    def limit(self, size: int | None) -> None: ...


def training(draw: Callable[[], float]) -> Iterator[Event]:
    """Weights stay. Each step piles up activations for its batch, then trades them for gradients."""
    layers = range(12)
    for layer in layers:
        yield f"weight{layer}", 12 * MIB
    for step in range(24):
        batch = 0.4 + 0.6 * draw()
        for layer in layers:
            yield f"gradient{layer}", 0
            yield "scratch", int(64 * MIB * batch)
            yield f"activation{layer}", int((24 + 16 * (layer % 3)) * MIB * batch)
        for layer in reversed(layers):
            yield f"gradient{layer}", 12 * MIB
            yield f"activation{layer}", 0
            if step == 0:
                yield f"moment{layer}", 12 * MIB
        yield "scratch", 0


def inference(draw: Callable[[], float]) -> Iterator[Event]:
    """Requests of any length come and go, each with a cache that outlives its scratch space."""
    yield "weights", 192 * MIB
    for _ in range(300):
        length = 0.05 + 0.95 * draw() ** 2
        yield "scratch", int(160 * MIB * length)
        yield f"cache{int(12 * draw())}", int(80 * MIB * length)
        yield "scratch", 0


def measure(allocator: Allocator, cap: int) -> dict[str, Any]:
    allocator.limit(cap)
    # Of all that Random offers, only random() is promised to stay the same between Pythons.
    traces = [
        {"name": trace.__name__, **replay(allocator, trace(random.Random(1).random), cap)}
        for trace in (training, inference)
    ]
    allocator.limit(None)
    return {"allocator": allocator.name(), "cap_bytes": cap, "traces": traces}


def replay(allocator: Allocator, events: Iterator[Event], cap: int) -> dict[str, Any]:
    allocator.release()
    blocks: dict[str, tuple[Any, int]] = {}
    in_use = peak_in_use = peak_reserved = refused = 0
    for name, size in events:
        in_use -= blocks.pop(name, (None, 0))[1]
        if not size:
            continue
        blocks[name] = attempt(allocator, size), size
        if blocks[name][0] is None:
            del blocks[name]
            refused += 1
            continue
        in_use += size
        peak_in_use, peak_reserved = max(peak_in_use, in_use), max(peak_reserved, allocator.reserved())
    return {
        "peak_in_use": peak_in_use,
        "peak_reserved": peak_reserved,
        "refused": refused,
        "free_under_cap": cap - in_use,
        "largest_block": largest_block(allocator, cap - in_use),
    }


def attempt(allocator: Allocator, size: int) -> Any:
    try:
        return allocator.allocate(size)
    except allocator.refusal as error:
        if "outofmemory" not in f"{type(error).__name__}{error}".lower().replace(" ", ""):
            raise
        return None


def largest_block(allocator: Allocator, free: int) -> int:
    """Finds it to within 8 MiB, with the trace's last blocks still in place."""
    fits, too_big = 0, free + 1
    while too_big - fits > 8 * MIB:
        size = (fits + too_big) // 2
        if attempt(allocator, size) is None:
            too_big = size
        else:
            fits = size
    return fits
