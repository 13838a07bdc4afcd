"""Compile the sources under one root to bytecode at the same paths under /.

Arguments: the root, and the time to stamp on what is written.
"""

import concurrent.futures
import importlib.util
import multiprocessing
import os
import py_compile
import sys
import warnings

ROOT = sys.argv[1]
STAMP = int(sys.argv[2])


def compile_one(source: str) -> None:
    installed = source[len(ROOT) :]
    # Wheels hold templates and Python 2 files that do not compile; installers pass over them too.
    py_compile.compile(
        source,
        cfile=importlib.util.cache_from_source(installed),
        dfile=installed,
        quiet=2,
        invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH,
    )


def stamp(folder: str) -> None:
    """Fix the times of a folder and its bytecode, so that the layer is the same in every build."""
    cache = os.path.join(folder, "__pycache__")
    if os.path.isdir(cache):
        for name in os.listdir(cache):
            os.utime(os.path.join(cache, name), (STAMP, STAMP))
        os.utime(cache, (STAMP, STAMP))
    if os.path.isdir(folder):
        os.utime(folder, (STAMP, STAMP))


def main() -> None:
    warnings.simplefilter("ignore")
    tree = list(os.walk(os.path.join(ROOT, "opt", "venv")))
    sources = sorted(os.path.join(folder, name) for folder, _, names in tree for name in names)
    workers = min(len(os.sched_getaffinity(0)), 16)
    # Unlike multiprocessing's own pool, this one fails when a worker is killed, and does not wait for ever.
    with concurrent.futures.ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        list(pool.map(compile_one, sources, chunksize=16))
    for folder, _, _ in tree:
        stamp(folder[len(ROOT) :])


if __name__ == "__main__":
    main()
