"""An object in a process of its own, so that it can be given a deadline, and its crash is only an error.

Calls go down as pickles. Answers come up as MessagePack, since the worker is not trusted.
"""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, Literal

import msgpack

STARTUP_S = 60.0
_MAX_ANSWER_BYTES = 32 * 1024
_LAST_WORDS_S = 0.2


class Fault(Exception):
    def __init__(self, verdict: Literal["timeout", "crashed", "failed"], detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict


class Worker:
    """It dies with the thread that makes it. After a Fault it is of no more use."""

    niceness = 0  # a gateway raises it

    def __init__(self, factory: str, *arguments: object) -> None:
        """Does not wait. `factory` is `module:name`, which this process need never import."""
        self._socket, theirs = socket.socketpair()
        self._unpacker = msgpack.Unpacker(max_buffer_size=_MAX_ANSWER_BYTES)
        self._ready_by_s: float | None = time.monotonic() + STARTUP_S
        try:
            with theirs, os.fdopen(os.memfd_create("worker"), "w+b") as recipe:
                pickle.dump((factory, arguments), recipe)
                recipe.seek(0)
                command = [sys.executable, "-P", "-m", "edge.advisors.worker_process", str(theirs.fileno())]
                self._process = subprocess.Popen(command, stdin=recipe, pass_fds=[theirs.fileno()])
        except OSError as error:
            self._socket.close()
            raise Fault("crashed", f"Its process could not be started: {error.strerror}.") from error
        self.pid = self._process.pid
        os.setpriority(os.PRIO_PROCESS, self.pid, os.nice(0) + self.niceness)  # here, to cover its imports

    def is_ready(self, wait_s: float = 0.0) -> bool:
        """Raises a Fault if it never will be."""
        if self._ready_by_s is None:
            return True
        if select.select([self._socket], [], [], wait_s)[0] or time.monotonic() >= self._ready_by_s:
            self._exchange(b"", _LAST_WORDS_S, f"It did not start within {STARTUP_S:g} s.")
            self._ready_by_s = None
        return self._ready_by_s is None

    def call(self, method: str, *arguments: object, deadline_s: float) -> Any:
        """Once it is ready. Raises a Fault."""
        too_late = f"It did not answer within {deadline_s:g} s."
        return self._exchange(pickle.dumps((method, arguments)), deadline_s, too_late)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _exchange(self, request: bytes, within_s: float, too_late: str) -> Any:
        ends_s, room = time.monotonic() + within_s, _MAX_ANSWER_BYTES
        try:
            self._socket.settimeout(within_s)
            if request:
                self._socket.sendall(request)
            while (answer := next(self._unpacker, None)) is None:
                self._socket.settimeout(max(ends_s - time.monotonic(), 1e-6))
                if not (chunk := self._socket.recv(4096)):
                    raise ConnectionError
                if (room := room - len(chunk)) < 0:
                    raise msgpack.BufferFull
                self._unpacker.feed(chunk)
            error, result = answer
        except TimeoutError:
            raise Fault("timeout", too_late) from None
        except OSError:
            raise Fault("crashed", self._how_it_ended()) from None
        except (ValueError, TypeError, msgpack.UnpackException):
            raise Fault(
                "failed", f"Its answer is garbled, or over {_MAX_ANSWER_BYTES // 1024} KiB."
            ) from None
        if error is not None:
            raise Fault("failed", str(error))
        return result

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired, ValueError):
            status = self._process.wait(_LAST_WORDS_S)
            how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            return f"Its process ended {how}."
        return "Its process ended."
