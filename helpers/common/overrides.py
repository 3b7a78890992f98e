"""Finds values that were set on a user's module after its import, and which a fresh copy of it would lack."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import SourcelessFileLoader
from pathlib import Path
from typing import Any

from helpers.common.callables import fingerprint
from helpers.common.checks import InputError
from helpers.common.imports import Imports, is_users_module


def _state(namespace: dict[str, Any], outermost: bool = True) -> dict[str, object]:
    """Its public values. Code goes by its name, since that changes with the file and not by assignment."""
    state: dict[str, object] = {}
    for name, value in namespace.items():
        if name.startswith("_") or inspect.ismodule(value) or inspect.isdatadescriptor(value):
            continue
        if inspect.isroutine(value) or inspect.isclass(value):
            state[name] = getattr(value, "__name__", "")
            if outermost and inspect.isclass(value) and value.__module__ == namespace["__name__"]:
                state |= {f"{name}.{key}": part for key, part in _state(dict(vars(value)), False).items()}
        else:
            with suppress(InputError):
                state[name] = fingerprint(value)
    return state


def _as_imported(module: Any, imports: Imports) -> dict[str, object]:
    """Its state before any assignment. Its bytecode, if any was kept, tells that even once the file is edited."""
    with imports.active():
        copy = importlib.import_module(module.__name__)
        with suppress(OSError, ImportError):
            code: Any = SourcelessFileLoader(module.__name__, module.__cached__ or "").get_code(module.__name__)
            exec(code, vars(copy))
        return _state(vars(copy))


def overridden(files: set[Path], fresh: Callable[[], Imports]) -> Iterator[str]:
    """As `module.name`, among the modules that this process has imported from `files`."""
    for module in filter(is_users_module, list(sys.modules.values())):
        if Path(module.__file__ or "").resolve() not in files:
            continue
        live = _state(vars(module))
        (imports := fresh()).run()
        with suppress(ImportError):  # it was imported by a name that the file cannot use
            with imports.active():
                loaded = _state(vars(importlib.import_module(module.__name__)))
            if suspects := [name for name in live if live[name] != loaded.get(name)]:
                first, second = (_as_imported(module, fresh()) for _ in range(2))  # what is random differs in them
                names = (name for name in suspects if live[name] != first.get(name) == second.get(name))
                yield from (f"{module.__name__}.{name}" for name in names)
