"""numba, which only makes things faster: whatever it compiles can also be done with tensors."""

import functools
import importlib
from collections.abc import Callable
from typing import Any


@functools.cache
def has_numba() -> bool:
    """Ask only when it is needed, since it is slow to import."""
    try:
        importlib.import_module("numba")
    except ImportError:
        return False
    return True


def compiler(**options: Any) -> Callable[[Callable], Callable]:
    """A decorator. The machine code is kept on disk, or compiled by each process if no folder can be written to."""
    import numba

    jit = functools.partial(numba.njit, nogil=True, error_model="numpy", **options)

    def compiled(function: Callable) -> Callable:
        try:
            return jit(cache=True)(function)
        except RuntimeError:
            return jit()(function)

    return compiled
