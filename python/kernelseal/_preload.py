"""The work that every fork of a bench file would repeat, done once before the first."""

from __future__ import annotations

import ast
import contextlib
import importlib
import itertools
import os
import sys
from typing import Iterator

# These take seconds to import and start no thread and no CUDA context, so a fork may share them.
SHARED_IMPORTS = ("numpy", "torch", "triton")
# Every run would import these parts of them later, in the releases that have them.
LAZY_PARTS = ("numpy.random", "triton.tools.tensor_descriptor", "triton.experimental.gluon.nvidia.hopper")


def sets_a_variable(statement: ast.stmt) -> bool:
    names = {getattr(node, "attr", None) or getattr(node, "id", None) for node in ast.walk(statement)}
    return bool(names & {"environ", "putenv"})


def modules_of(statement: ast.stmt) -> Iterator[tuple[int, list[str]]]:
    """What a statement may import: the count of leading dots, and the parts of the name."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)


def imports(path: str, top: str, seen: set[str]) -> Iterator[str | None]:
    """The packages that a file and its modules under `top` import, in order. A None stands where a variable is set."""
    path = os.path.normpath(path)
    if path in seen or not os.path.isfile(path):
        return
    seen.add(path)
    with open(path, "rb") as file:
        statements = ast.parse(file.read()).body
    for statement in statements:
        if sets_a_variable(statement):
            yield None
        for dots, parts in modules_of(statement):
            place = os.path.join(path, *[os.pardir] * dots) if dots else top
            if not dots:
                yield parts[0]
            for part in parts:
                place = os.path.join(place, part)
                yield from imports(os.path.join(place, "__init__.py"), top, seen)
                yield from imports(place + ".py", top, seen)


def preload(path: str) -> bool:
    """Says whether the file may set a variable. Whatever is wrong with it is left for the fork that loads it to report."""
    path = os.path.abspath(path)
    with contextlib.suppress(Exception):
        # A library reads its variables as it is imported, so none that comes after one is set can be shared.
        early = set(itertools.takewhile(bool, imports(path, os.path.dirname(path), set())))
        for name in (name for name in SHARED_IMPORTS if name in early):
            importlib.import_module(name)
        for name in (name for name in LAZY_PARTS if name.partition(".")[0] in sys.modules):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
        # Before its first launch, Triton hashes its own library of 400 MB, and then remembers the result.
        for home in ("triton.runtime.cache", "triton.compiler.compiler"):
            getattr(sys.modules.get(home), "triton_key", lambda: None)()
        return None in imports(path, os.path.dirname(path), set())
    return True
