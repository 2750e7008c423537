"""Compiling kernels with Numba, behind a disk cache that is never stale and never fatal."""

import contextlib
import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from wavefeed.errors import warn

P = ParamSpec("P")
R = TypeVar("R")

# Without Numba's runtime a kernel cannot allocate, and pays for no atomic reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop over a batch. It runs without the GIL and checks no bounds: its caller checks shapes."""
    return _cached(function, nogil=True)


def brief_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop of a few microseconds. It keeps the GIL, since winning that back can take milliseconds."""
    return _cached(function, nogil=False)


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call. It must live in their file or in `dsp/`."""
    return cast(Callable[P, R], numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A subroutine that becomes part of its caller, and so is compiled only once and may return an array's view."""
    return cast(Callable[P, R], numba.njit(function, inline="always", **_OPTIONS))


def _cached(function: Callable[P, R], *, nogil: bool) -> Callable[P, R]:
    dispatcher = numba.njit(function, nogil=nogil, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in every process.
        dispatcher._cache = _KernelCache(function)
    return cast(Callable[P, R], dispatcher)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Numba watches only the kernel's own file. It also hashes the closure by pickling it, which differs from
        # process to process; our closures carry their parameters in their names instead.
        return signature, codegen.magic_tuple(), _shared_source_digest(), os.environ.get("WAVEFEED_LANES")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except (pickle.UnpicklingError, EOFError):  # A cache file was cut short.
            self.flush()
            compiled = None
        if compiled is None:
            _announce_compiling()
        return compiled


@functools.cache
def _shared_source_digest() -> str:
    files = [Path(__file__), *sorted(Path(__file__).with_name("dsp").glob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def _announce_compiling() -> None:
    warn("wavefeed is compiling its kernels for this processor. That takes some seconds; later runs reuse them.")
