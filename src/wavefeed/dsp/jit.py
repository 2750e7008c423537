"""Compiling kernels with Numba, behind a disk cache that is never stale and never fatal.

Numba's own cache keeps an index apart from the code, and checks neither. Ours has one file for each kernel, signature
and processor. It begins with a checksum of that name, the source and the code, so all that can go wrong is a miss.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import llvmlite
import numba
from numba.core import caching, compiler, compiler_lock, registry, serialize
from numba.core.dispatcher import Dispatcher

from wavefeed.errors import WavefeedError, warn
from wavefeed.system.files import atomic_write, cache_folder
from wavefeed.system.forking import never_fork_while_compiling

P = ParamSpec("P")
R = TypeVar("R")

ENTRY_SUFFIX = ".kernel"

unsaved_kernels: set[str] = set()  # Those that this process compiled and could not keep.

# Without Numba's runtime a kernel cannot allocate, and pays for no atomic reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_VERSIONS = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
_CHECKSUM_BYTES = hashlib.sha256().digest_size

never_fork_while_compiling(compiler_lock.global_compiler_lock._lock)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop over a batch. It runs without the GIL and checks no bounds: its caller checks shapes."""
    return _cached(function, nogil=True)


def brief_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a loop of a few microseconds. It keeps the GIL, since winning that back can take milliseconds."""
    return _cached(function, nogil=False)


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function of records that kernels call by `address_of`, so that it is compiled only if it is needed."""
    return _cached(function, nogil=True, no_cfunc_wrapper=False)


def address_of(function: Any, *records: Any) -> int:
    """Of an entry point, as a C function that takes the addresses of records of these NumPy types."""
    signature = tuple(map(numba.from_dtype, records))
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call. Outside `dsp/`, another file must import it by its own name."""
    return cast(Callable[P, R], numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def unspecialised(function: Callable[P, R]) -> Callable[P, R]:
    """A subroutine that is compiled once. Numba would compile it anew for each constant that it is called with."""
    dispatcher: Any = subroutine(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(numba.types.unliteral, kinds)), named)
    return cast(Callable[P, R], dispatcher)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A subroutine that becomes part of its caller, and so is compiled only once and may return an array's view."""
    return cast(Callable[P, R], numba.njit(function, inline="always", **_OPTIONS))


def kernel_folders() -> list[Path]:
    """Both are read, so that a read-only image keeps its kernels. The first that can be written gets new ones."""
    return [
        Path(numba.config.CACHE_DIR or Path(__file__).with_name("__pycache__"), "kernels"),
        cache_folder() / "kernels",
    ]


def _cached(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    dispatcher = numba.njit(function, **_OPTIONS | options)
    with contextlib.suppress(OSError):  # Without its source, it is compiled in every process.
        dispatcher._cache = _KernelCache(function)
    return cast(Callable[P, R], dispatcher)


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"  # Closures carry their parameters in this.
        # Read on import: by the first call, an upgrade may have replaced the files.
        self._source = _shared_source_digest() + b"".join(map(_file_digest, _source_files(function)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if (code := _Entry(self._name, signature, context, self._source).read()) is not None:
            return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        starts_cold()
        logging.getLogger("wavefeed").debug("Compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # Such code holds addresses of this process.
            entry = _Entry(self._name, signature, compiled.target_context, self._source)
            if not entry.write(serialize.dumps(compiled._reduce())):
                unsaved_kernels.add(self._name)


class _Entry:
    """The source is no part of the file's name, so that new code takes the place of the old."""

    def __init__(self, name: str, signature: Any, context: Any, source: bytes) -> None:
        processor = context.codegen().magic_tuple(), os.environ.get("WAVEFEED_LANES")
        key = hashlib.blake2b(repr((name, signature, processor, _VERSIONS)).encode(), digest_size=16)
        self._files = [folder / f"{key.hexdigest()}{ENTRY_SUFFIX}" for folder in kernel_folders()]
        self._identity = key.digest() + source

    def read(self) -> bytes | None:
        for file in self._files:
            with contextlib.suppress(OSError):
                content = file.read_bytes()
                if content[:_CHECKSUM_BYTES] == self._checksum(code := content[_CHECKSUM_BYTES:]):
                    return code
        return None

    def write(self, code: bytes) -> bool:
        for file in self._files:
            with contextlib.suppress(WavefeedError):
                with atomic_write(file, durable=False) as out:
                    out.write(self._checksum(code) + code)
                return True
        return False

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._identity + code).digest()


def _source_files(function: Callable[..., Any]) -> list[Path]:
    """Its own, those of the subroutines that its module has imported, and so on."""
    files = set[str]()
    waiting = [function]
    while waiting:
        if (each := waiting.pop()).__code__.co_filename not in files:
            files.add(each.__code__.co_filename)
            waiting += [value.py_func for value in each.__globals__.values() if isinstance(value, Dispatcher)]
    return sorted(map(Path, files))


@functools.cache
def _file_digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


@functools.cache
def _shared_source_digest() -> bytes:
    return b"".join(map(_file_digest, sorted(Path(__file__).parent.glob("*.py"))))


@functools.cache
def starts_cold() -> bool:
    """Whether this process is the first to need kernels here. An empty entry tells other ranks and later runs."""
    said = _Entry("announcement", None, registry.cpu_target.target_context, _shared_source_digest())
    if is_first := said.read() is None:
        said.write(b"")
        warn(
            "wavefeed is compiling its kernels for this processor, each when it is first needed. That takes some "
            "seconds; later runs reuse them. `wavefeed compile` does it ahead."
        )
    return is_first
