"""Versions of one bench file in one process. Each has its own modules, search path and working folder."""

from __future__ import annotations

import ast
import contextlib
import gc
import importlib
import linecache
import os
import re
import sys
import warnings
from types import ModuleType
from typing import Any, Iterator

from . import _files
from ._case import DECLARED

# What these register, load or replace belongs to the whole process, and a second version would meet the first's.
FOR_THE_PROCESS = r"library|cpp_extension|setattr|register_(?!buffer|parameter|module)\w+"
# A call of such a name on an imported module changes a setting, wherever it stands.
SETTERS = r"_?(set|put|use|enable|disable|update)"
START = {"root": os.environ.get("KERNELSEAL_ROOT", ""), "path": os.pathsep.join(sys.path)}


def root_name(node: ast.AST) -> str | None:
    """The `torch` of `torch.backends.cudnn`, or the `os` of `os.environ["A"]`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", None)


def set_up(block: ast.AST) -> Iterator[ast.stmt]:
    """The statements that run as a file is imported, or as one of its benches makes a case."""
    for node in ast.iter_child_nodes(block):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if any("'bench'" in ast.dump(it) for it in node.decorator_list):
                yield from set_up(node)
        elif not isinstance(node, ast.expr) and not (isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test)):
            yield from [node] if isinstance(node, ast.stmt) else []
            yield from set_up(node)


def spelled(node: ast.AST, names: dict[str, Any]) -> str:
    """A statement, with the plain values of the module's names that it uses."""

    def value(part: ast.AST) -> Any:
        if isinstance(part, ast.Attribute):
            owner = value(part.value)
            return vars(owner).get(part.attr) if isinstance(owner, ModuleType) else None
        return names.get(getattr(part, "id", ""))

    used = [it for it in map(value, ast.walk(node)) if isinstance(it, (int, float, str))]
    # Each version lies in a folder of its own.
    return ast.dump(node) + repr(used).replace(os.environ["KERNELSEAL_ROOT"], "")


def settings_in(path: str, values: dict[str, Any]) -> Iterator[str | None]:
    """Each statement of a file that may set something in another module. A None stands for one that cannot be shared."""
    with open(path, "rb") as file:
        nodes = list(ast.walk(ast.parse(file.read())))
    early = set(set_up(nodes[0]))
    imported = {(it.asname or it.name).partition(".")[0] for it in nodes if isinstance(it, ast.alias)}
    for node in nodes:
        names = [getattr(node, key, None) for key in ("attr", "id", "module")]
        names += [node.name] if isinstance(node, ast.alias) else []
        parts = [part for name in names if isinstance(name, str) for part in name.split(".")]
        if any(re.fullmatch(FOR_THE_PROCESS, part) for part in parts):
            yield None
        elif isinstance(node, ast.Assign):
            for target in (it for it in node.targets if not isinstance(it, ast.Name) and root_name(it) in imported):
                is_plain = isinstance(node.value, ast.Constant) or "environ" in ast.dump(target)
                yield spelled(node, values) if is_plain else None
            # Another name may stand for a part of a module.
            if node in early and isinstance(node.targets[0], ast.Attribute) and isinstance(node.value, ast.Constant):
                yield ast.dump(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = node.value.func
            name = getattr(called, "attr", None) or getattr(called, "id", "")
            if root_name(called) in imported and (node in early or re.match(SETTERS, name)):
                yield spelled(node, values)


def resolved(path: str) -> str:
    """Most of a process's thousands of modules have such a path already."""
    return path if path.startswith(os.sep) and os.sep + "." not in path else os.path.abspath(path)


def torch_switches() -> dict[str, Any]:
    """The value of each of PyTorch's switches, which come in pairs of a getter and a setter."""
    core, found = getattr(sys.modules.get("torch"), "_C", None), {}
    names = set(dir(core))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (it for it in names if re.match(r"_?get_", it) and it.replace("get_", "set_", 1) in names):
            with contextlib.suppress(Exception):
                value = getattr(core, name)()
                found.update({name: value} if isinstance(value, (int, str)) else {})
    return found


class Version:
    entered: Version | None = None

    def __init__(self, file: str, folder: str, root: str, imports: str) -> None:
        """`file` is named from `folder`, which lies in the tree at `root`. Its imports are noted in `imports`."""
        self.file, self.folder, self.root, self.imports = file, folder, root, imports
        home = START["root"]
        self.path = [
            root + it[len(home) :] if home and (it + os.sep).startswith(home + os.sep) else it
            for it in START["path"].split(os.pathsep)
        ]
        self.modules: dict[str, ModuleType] = {}
        self.settings: dict[str, list[str | None]] = {}
        # Whether it has changed a switch under another version's feet.
        self.has_meddled = False
        self.rows: list[_files.Row] = []
        self.count = 0

    @contextlib.contextmanager
    def acting(self, is_alone: bool) -> Iterator[None]:
        """Enters it, and notes what it does to the switches of a process that it shares."""
        self.enter()
        before = {} if is_alone else torch_switches()
        try:
            yield
        finally:
            self.has_meddled |= bool(before) and before != torch_switches()

    def load(self, is_alone: bool) -> None:
        # Another version may have lain at the same path, with files of the same size and time.
        linecache.clearcache()
        importlib.invalidate_caches()
        DECLARED.clear()
        with self.acting(is_alone):
            self.rows = _files.load(self.file)

    def owns(self, module: object) -> bool:
        names = getattr(module, "__dict__", {})
        try:
            place = names.get("__file__") or next(iter(names.get("__path__", ())), None)
        except (TypeError, KeyError):
            return False
        return isinstance(place, str) and resolved(place).startswith(self.root + os.sep)

    def gather_modules(self) -> None:
        if len(sys.modules) != self.count:
            self.modules = {name: it for name, it in list(sys.modules.items()) if self.owns(it)}
            self.count = len(sys.modules)

    def enter(self) -> None:
        """Makes it the version that imports and relative paths find."""
        if Version.entered is self:
            return
        if Version.entered:
            Version.entered.leave()
        Version.entered = self
        os.chdir(self.folder)
        sys.path[:] = self.path
        for relative in (it for it in self.path if not os.path.isabs(it)):
            sys.path_importer_cache.pop(relative, None)
        os.environ.update(KERNELSEAL_ROOT=self.root, KERNELSEAL_IMPORTS=self.imports)
        vars(sys.modules.get("sitecustomize", self)).update(ROOT=self.root)
        sys.modules.update(self.modules)
        self.count = len(sys.modules)

    def leave(self) -> None:
        self.gather_modules()
        self.path, Version.entered = sys.path[:], None
        for name in self.modules:
            sys.modules.pop(name, None)

    def unload(self) -> None:
        if Version.entered is self:
            self.leave()
        self.modules, self.rows = {}, []
        DECLARED.clear()
        gc.collect()

    def marks(self) -> list[str] | None:
        """What it has set for the whole process. Versions can share one while they have the same, and not with none."""
        self.enter()
        self.gather_modules()
        for values in map(vars, self.modules.values()):
            if (path := values.get("__file__")) and path not in self.settings:
                self.settings[path] = list(settings_in(path, values)) if path.endswith(".py") else [None]
        statements = [it for found in self.settings.values() for it in found]
        with open("/proc/self/maps", "rb") as file:
            has_native_code = re.search(b"xp .* " + re.escape(os.fsencode(self.root + os.sep)), file.read())
        if has_native_code or None in statements or self.has_meddled:
            return None
        return sorted(map(str, statements))


class Libraries:
    """The files of the modules that no version owns. A process that stays must not outlive a change to one."""

    def __init__(self) -> None:
        self.stamps: dict[str, Any] = {}

    @staticmethod
    def stamp(path: str) -> Any:
        with contextlib.suppress(OSError):
            return os.stat(path).st_ctime_ns
        return None

    def note(self) -> None:
        if Version.entered:
            Version.entered.leave()
        paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        self.stamps.update({it: self.stamp(it) for it in paths if isinstance(it, str) and it not in self.stamps})

    def have_changed(self) -> bool:
        return any(self.stamp(path) != was for path, was in self.stamps.items())
