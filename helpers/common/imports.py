"""Which modules are a user's own, and a separate set of them for each file that is loaded."""

import ast
import builtins
import importlib
import itertools
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from helpers.common import files
from helpers.common.checks import InputError

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), "<frozen")
_LIBRARIES = (Path(__file__).parent.parent, Path(torch.__file__).parent, Path(torch.hub.get_dir()))
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "transformers_modules"}


def is_users(filename: str) -> bool:
    if filename.startswith(_INSTALLED):
        return False
    path = Path(filename)
    return _LIBRARY_FOLDERS.isdisjoint(path.parts) and not any(map(path.is_relative_to, _LIBRARIES))


def is_users_spec(spec: ModuleSpec | None) -> bool:
    places = spec and ([spec.origin or ""] if spec.has_location else spec.submodule_search_locations)
    return any(map(is_users, places or ()))


def is_users_module(module: object) -> bool:
    """Whether it is one that the user's code imports. The running script is not."""
    if not isinstance(module, ModuleType):
        return False
    own = object.__getattribute__(module, "__dict__")  # any other access would wake a lazy module
    return own.get("__name__") not in ("__main__", "__mp_main__") and is_users_spec(own.get("__spec__"))


def with_parents(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


def _imported(source: bytes, package: str) -> Iterator[str]:
    """Every name in the source that may be that of a module which it imports."""
    with suppress(SyntaxError, ValueError):  # running it will say so
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names):
                    yield from (each.name for each in names)
                case ast.ImportFrom(module, names, level):
                    with suppress(ImportError):
                        parent = resolve_name("." * level + (module or ""), package)
                        yield from (f"{parent}.{each.name}" for each in names)
                case ast.Call(
                    ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name))]
                ):
                    yield name
    if package and (b"import_module" in source or b"__import__" in source):
        yield f"{package}.*"


class Imports:
    """The `sys.modules` and `sys.path` that one file sees: the libraries as ever, and fresh copies of the user's own.

    `sources` holds the text of the file, under "", and of its modules by name. That text is what runs, whatever has
    happened on disk since. If they are `complete`, a further module of the user's is refused.
    """

    def __init__(self, file: Path, sources: dict[str, bytes], complete: bool = False) -> None:
        self.file = file
        self.sources = dict(sources)
        self.complete = complete
        self.files = {file.resolve()}
        packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
        self.package = ".".join(folder.name for folder in reversed(packages))
        self.callers_path = list(sys.path)
        self.path = [str(file.parent), *(str(top.parent) for top in packages[-1:]), *sys.path]
        self.modules: dict[str, ModuleType] = {}
        self.names = {name for name, module in list(sys.modules.items()) if is_users_module(module)}
        self.names.update(*map(with_parents, filter(None, sources)))
        self.builtins = vars(builtins) | {"__import__": self.active()(builtins.__import__)}  # for a later import

    def _exchange(self) -> None:
        others = {name: sys.modules.pop(name) for name in self.names if name in sys.modules}
        sys.modules.update(self.modules)
        self.modules = others
        self.path, sys.path[:] = list(sys.path), self.path

    @contextmanager
    def active(self) -> Iterator[None]:
        if self in sys.meta_path:
            yield
            return
        self._exchange()
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._exchange()
            sys.path += [each for each in self.path if each not in sys.path and not is_users(str(each))]

    def _locate(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if not isinstance(finder, Imports))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if path is None and is_users_spec(spec):  # a neighbour does not take a library's place
            library = PathFinder.find_spec(name, self.callers_path)
            return library if library and not is_users_spec(library) else spec
        return spec

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = self._locate(name, path)
        if spec is None or not is_users_spec(spec):
            return spec
        self.names.add(name)
        if spec.has_location and self.complete and name not in self.sources:
            raise InputError(
                f"{self.file.name} reaches your module {name} only as it runs, so an edit to that would go unseen. "
                f"Add `import {name}` at the top of the file."
            )
        self._read(name, spec)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = lambda module: self._execute(module, self.sources[name])  # type: ignore[method-assign]
        return spec

    def _read(self, name: str, spec: ModuleSpec) -> None:
        if spec.has_location and spec.origin and name not in self.sources:
            self.sources[name] = Path(spec.origin).read_bytes()
            self.files.add(Path(spec.origin).resolve())

    def _execute(self, module: Any, source: bytes) -> None:
        """From the text, since cached bytecode misses an edit made within the same second."""
        module.__builtins__ = self.builtins
        exec(compile(source, module.__file__, "exec"), vars(module))

    def run(self) -> ModuleType:
        """Imports the file itself."""
        name = f"_plugin_{files.digest(str(self.file))}"
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(self.file), self.package
        with self.active():
            self._execute(module, self.sources[""])
        return module

    def follow(self) -> None:
        """Adds to `sources` all that their import statements lead to, and runs none of it."""
        importlib.invalidate_caches()
        folders: dict[str, list[str] | None] = {"": None}  # where each module's submodules are
        waiting = [*self.sources, *_imported(self.sources[""], self.package)]
        with self.active():
            while waiting:
                for name in with_parents(waiting.pop()):
                    parent, _, last = name.rpartition(".")
                    if name in folders or parent not in folders:
                        continue
                    folders[name] = []
                    if last == "*":
                        waiting += [f"{parent}.{each.name}" for each in pkgutil.iter_modules(folders[parent] or [])]
                        continue
                    spec = PathFinder.find_spec(last, folders[parent]) if parent else self._locate(name, None)
                    if spec and is_users_spec(spec):
                        folders[name] = list(spec.submodule_search_locations or ())
                        self._read(name, spec)
                        waiting += _imported(self.sources.get(name, b""), name if folders[name] else parent)
