"""The other end of a `Worker`. It yields to control in memory, and dies with its parent."""

import ctypes
import dataclasses
import pickle
import resource
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgpack

_MAX_DATA_BYTES = 384 * 1024 * 1024
_PR_SET_PDEATHSIG = 1
_MAX_ERROR_CHARS = 300


def _yield_to_control() -> None:
    # One that hangs would never see its socket close.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for limit, most in ((resource.RLIMIT_DATA, _MAX_DATA_BYTES), (resource.RLIMIT_CORE, 0)):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (most, most))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be part of an answer")


def _answer(work: Callable[[], object]) -> bytes:
    try:
        return bytes(msgpack.packb([None, work()], default=_plain))
    except Exception as error:
        is_ours = type(error).__module__.startswith("edge.")  # and so a sentence
        said = str(error) if is_ours else f"{type(error).__name__}: {error}"
        return bytes(msgpack.packb([said[:_MAX_ERROR_CHARS], None], unicode_errors="replace"))


def main() -> None:
    _yield_to_control()
    served: list[object] = []

    def make() -> None:
        factory, arguments = pickle.load(sys.stdin.buffer)
        served.append(resolve_name(factory)(*arguments))

    def call(method: str, arguments: tuple[object, ...]) -> object:
        return getattr(served[0], method)(*arguments)

    with socket.socket(fileno=int(sys.argv[1])) as channel, suppress(EOFError, ConnectionError):
        channel.sendall(_answer(make))
        calls = channel.makefile("rb")
        while served:
            channel.sendall(_answer(partial(call, *pickle.load(calls))))


if __name__ == "__main__":
    main()
