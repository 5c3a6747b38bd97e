"""Runs a bundle of standalone C as a shared library in this process."""

import ctypes
import functools
import importlib
import itertools
import mmap
import struct
import time
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgesmith.errors import ToolchainError
from edgesmith.ir import Array
from edgesmith.report.models import Report
from edgesmith.runtime import toolchain
from edgesmith.runtime.runner import failure
from edgesmith.runtime.session.base import Session

_HERE = Path(__file__).parent
SHARED = ("-shared", "-fPIC", "-Wl,-Bsymbolic")
_PROT_NONE = 0
_METH_FASTCALL = 0x80
_NUMPY_API = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
_SHORT_CALL_SECONDS = 0.01
_FUNCTION_NAME = ctypes.c_char_p(b"network")

# Links these files, of which library.c is one, with the network and its weights.
Link = Callable[[Mapping[str, bytes]], Path]


class InProcess(Session):
    def __init__(self, report: Report, triple: str, link: Link) -> None:
        super().__init__(report)
        threaded = report.options.get("threads", 1) > 1
        source = self.render(
            _HERE / "library.c.j2",
            threaded=threaded,
            head_bytes=object.__basicsize__,
            input_count=len(self.inputs),
            port_count=len(self.inputs) + len(self.outputs),
        )
        library = load_library(self, triple, link({"library.c": source}))
        ports = [
            (x.name, np.broadcast_to(np.empty((), x.dtype), x.shape)) for x in (*self.inputs, *self.outputs)
        ]
        self._call = _builtin(library.es_call)
        self._run = _builtin(library.es_run, *itertools.chain(*ports), _NUMPY_API)
        self._arena_bytes = ctypes.c_size_t.in_dll(library, "es_arena_bytes").value
        self._idle: list[Instance] = []
        if self._all_in_c and not (self.state_bytes or self._text_inputs or self._text_outputs):
            self.shortcut = _builtin(library.es_shortcut, *itertools.chain(*ports), _NUMPY_API, self._idle)

    def call(self, inputs: Sequence[Array], outputs: Collection[Array], state: bytes | None) -> bytes:
        return self._call_samples([*inputs, *outputs], 1, state, False)

    def call_each(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        samples: int,
        state: bytes | None,
        consecutive: bool,
    ) -> bytes:
        """In C, as many at a time as leave Python able to see a Ctrl-C soon."""
        done, count = 0, 1
        while True:
            start, count = time.perf_counter(), min(count, samples - done)
            last = self._call_samples(
                [array[done:] for array in (*inputs, *outputs)], count, state, consecutive
            )
            done, state = done + count, last if consecutive else state
            if done == samples:
                return last
            count *= 4 if time.perf_counter() - start < _SHORT_CALL_SECONDS else 1

    def run_exact(self, given: dict[str, Any], state: bytes | None) -> tuple[dict[str, Array], bytes] | None:
        """In C, since Python's checks of the arrays would take a quarter of the smallest networks' time."""
        if not self._all_in_c:
            return None
        instance = self._instance()
        result = self._run(instance, state, self._with_indices(given) if self._text_inputs else given)
        if type(result) is int:
            raise failure(result)
        after = self._release(instance)
        if result is None:
            return None
        return self._with_text(result) if self._text_outputs else result, after

    def _call_samples(
        self, arrays: Sequence[Array], samples: int, state: bytes | None, consecutive: bool
    ) -> bytes:
        instance = self._instance()
        if status := self._call(instance, state, samples, consecutive, *arrays):
            raise failure(status)
        return self._release(instance)

    def _instance(self) -> "Instance":
        try:
            return self._idle.pop()
        except IndexError:
            return Instance(self._arena_bytes)

    def _release(self, instance: "Instance") -> bytes:
        """Gives the state that its run left."""
        after = ctypes.string_at(instance, self.state_bytes) if self.state_bytes else b""
        self._idle.append(instance)
        return after


class Instance(int):
    """The address of an arena between two pages that fault, which it keeps. Calls at the same time each have one."""

    _memory: mmap.mmap

    def __new__(cls, arena_bytes: int) -> "Instance":
        page = mmap.PAGESIZE
        end = page + -(-arena_bytes // page) * page
        memory = mmap.mmap(-1, end + page, mmap.MAP_PRIVATE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for guard in (start, start + end):
            _system().mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), _PROT_NONE)
        instance = super().__new__(cls, start + page)
        instance._memory = memory
        return instance


def load_library(owner: object, triple: str, path: Path) -> ctypes.CDLL:
    """It stays loaded for as long as its owner lives."""
    _load_guard(triple)
    library = _load(path, ctypes.RTLD_LOCAL)
    # ctypes never unloads a library, and each holds a model's weights. At exit, a thread may still be in it.
    weakref.finalize(owner, _system().dlclose, ctypes.c_void_p(library._handle)).atexit = False
    return library


def _builtin(function: "ctypes._FuncPointer", *constants: object) -> Callable[..., Any]:
    """Makes a Python function of a C one that keeps CPython's convention for fast calls.

    Its `self` is a tuple that starts with `constants`.
    """
    name, address = (ctypes.cast(each, ctypes.c_void_p).value for each in (_FUNCTION_NAME, function))
    definition = struct.pack("PPiP", name, address, _METH_FASTCALL, 0)  # a PyMethodDef
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p)
    # In `self`, the definition lives until the function is freed, which may be after its library is closed.
    made: Callable[..., Any] = new(("PyCFunction_NewEx", ctypes.pythonapi))(
        definition, (*constants, definition), None
    )
    return made


@functools.cache
def _system() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@functools.cache
def _load_guard(triple: str) -> ctypes.CDLL:
    arguments = ["-target", triple, "-O2", "-g0", "-s", *SHARED, "guard.c"]
    return _load(
        toolchain.build({"guard.c": (_HERE / "guard.c").read_bytes()}, arguments, ".so"), ctypes.RTLD_GLOBAL
    )


def _load(path: Path, mode: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        raise ToolchainError(
            f"The compiled model cannot be loaded: {error}. "
            "If the folder's file system allows no programs, set EDGESMITH_CACHE to another."
        ) from None
