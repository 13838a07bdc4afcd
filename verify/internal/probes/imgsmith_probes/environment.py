"""The image's Python and its packages."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from . import libraries

# Where an image may have the packaging library.
PACKAGING = ("pip._vendor.packaging", "packaging", "setuptools._vendor.packaging", "pkg_resources._vendor.packaging")
# Folders and files that wheels ship by accident, or that are programs.
NOT_MODULES = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "scripts", "setup"}


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@functools.lru_cache(maxsize=None)
def installed() -> dict[str, metadata.Distribution]:
    """The distributions by name. Of two with one name, Python imports the first."""
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions():
        with contextlib.suppress(KeyError, TypeError, FileNotFoundError):  # a folder that has lost its metadata
            found.setdefault(normal(distribution.metadata["Name"]), distribution)
    return found


def python() -> dict[str, Any]:
    release = Path("/etc/os-release")
    text = release.read_text(encoding="utf-8", errors="replace") if release.exists() else ""
    fields = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.MULTILINE))
    return {
        "version": platform.python_version(),
        "executable": sys.executable,
        "os": fields.get("ID", "") + fields.get("VERSION_ID", ""),
        "has_nccl": bool(libraries.locate("libnccl")),
    }


def lock(path: str) -> str:
    return Path(path).read_text(encoding="utf-8") if os.path.lexists(path) else ""


def packages() -> dict[str, Any]:
    found = installed()
    lines = (line for distribution in found.values() for line in distribution.requires or ())
    required = {normal(re.split(r"[^\w.-]", line)[0]) for line in lines if not re.search(r"\bextra\s*==", line)}
    return {
        "versions": {name: found[name].version or "" for name in sorted(found)},
        "unrequired": sorted(set(found) - required),
    }


def requirements() -> dict[str, Any]:
    for home in PACKAGING:
        with contextlib.suppress(ImportError):
            return unmet_requirements(importlib.import_module(home + ".requirements").Requirement)
    return {"readable": False}


def unmet_requirements(parse: Any) -> dict[str, Any]:
    """Follows every package's requirements, and those of the extras that they name."""
    found = installed()
    versions = {name: found[name].version for name in found}  # each reading parses the metadata again
    wanted = [(name, "") for name in sorted(found)]
    unmet, count = [], 0
    for name, extra in wanted:
        for requirement in applicable(parse, found[name].requires or [], extra):
            count += 1
            other = normal(requirement.name)
            version = versions.get(other) or ""
            if version and satisfies(requirement, version):
                wanted.extend((other, more) for more in sorted(requirement.extras) if (other, more) not in wanted)
            else:
                needs = f"{requirement.name}{requirement.specifier}"
                unmet.append({"package": name, "needs": needs, "installed": version})
    return {"readable": True, "count": count, "unmet": unmet}


def applicable(parse: Any, lines: list[str], extra: str) -> list[Any]:
    """The requirements that hold here: the unconditional ones, or those that one extra adds."""
    chosen = []
    for line in lines:
        with contextlib.suppress(ValueError):  # old metadata that installers have let pass
            requirement = parse(line)
            always = not requirement.marker or requirement.marker.evaluate({"extra": ""})
            if (not always and requirement.marker.evaluate({"extra": extra})) if extra else always:
                chosen.append(requirement)
    return chosen


def satisfies(requirement: Any, version: str) -> bool:
    try:
        return not requirement.specifier or bool(requirement.specifier.contains(version, prereleases=True))
    except ValueError:  # a distributor's version, such as 1.0-ubuntu1, cannot be compared
        return True


def imports(package: str) -> dict[str, Any]:
    names = modules(package, installed()[package])
    for name in names:
        importlib.import_module(name)
    return {"modules": names}


def modules(package: str, distribution: metadata.Distribution) -> list[str]:
    """What a user of the package imports: the module of its name, or else all its public ones."""
    names = set()
    files = {file.as_posix() for file in distribution.files or ()}
    for file in files:
        found = re.fullmatch(r"((?:[A-Za-z]\w*/)*[A-Za-z]\w*)(/__init__\.py|\.py|\.(cpython|abi3)[\w-]*\.so)", file)
        if found:
            names.add(found.group(1).replace("/", "."))
    # Keep the outermost. Those with a dot are in a namespace, as google.protobuf is.
    names = {name for name in names if not any(name[: dot.start()] in names for dot in re.finditer(r"\.", name))}
    names = {name for name in names if "." not in name or name.replace(".", "/") + "/__init__.py" in files}
    names = names or set((distribution.read_text("top_level.txt") or "").split() if not files else ())
    own = [name for name in names if normal(name) == package]
    return own or sorted(name for name in names if name[0] != "_" and NOT_MODULES.isdisjoint(name.split(".")))
