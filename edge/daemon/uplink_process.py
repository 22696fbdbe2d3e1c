"""The uplink process. It ends when the control process does, or on any error, and control restarts it."""

import logging
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from edge.authority.keyring import Keyring
from edge.console.console import Console, Reach
from edge.daemon import frames
from edge.daemon.as_child import begin_as_child
from edge.protocol import topics
from edge.protocol.codec import digest, pack
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import UPKEEP, ListedKey
from edge.site.section import Address
from edge.uplink.mqtt import MqttConnection
from edge.uplink.screen import Screen, Sort
from edge.uplink.tls import client_context

_MAX_QUEUED_FRAMES = 256
_MAX_QUEUED_BYTES = 16 * 1024 * 1024


def _start(work: Callable[[], None]) -> None:
    def run() -> None:
        try:
            work()
        except ConnectionError:
            pass  # the control process has gone
        except Exception:
            logging.exception("The uplink failed")
        os._exit(1)

    threading.Thread(target=run, daemon=True).start()


class _Outbox:
    """A bounded queue toward the control process."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._bytes = 0
        self._lock = threading.Lock()
        _start(self._drain)

    def offer(self, *fields: object) -> bool:
        frame = pack(fields)
        with self._lock:
            if self._frames.qsize() >= _MAX_QUEUED_FRAMES or self._bytes + len(frame) > _MAX_QUEUED_BYTES:
                return False
            if not self._bytes:  # nothing is ahead of it, so it need not wait for the thread to wake
                with suppress(OSError):  # the thread will meet a lasting fault too
                    frame = frame[self._channel.send(frame, socket.MSG_DONTWAIT) :]
            if frame:
                self._bytes += len(frame)
                self._frames.put(frame)
        return True

    def _drain(self) -> None:
        while True:
            frame = self._frames.get()
            self._channel.sendall(frame)
            with self._lock:
                self._bytes -= len(frame)


class _Uplink:
    def __init__(self, settings: frames.Settings, channels: dict[str, socket.socket]) -> None:
        self._site_id = settings.site_id
        self._outboxes = {name: _Outbox(channel) for name, channel in channels.items()}
        self._screen = Screen(self._keyring(settings.keys))
        self._screen_lock = threading.Lock()
        self._names = {topics.down(settings.site_id, name): name for name in ("order", "revocation", *UPKEEP)}
        tls = client_context(*map(Path, settings.tls_files)) if settings.tls_files else None
        client_id = f"edge-{settings.site_id}"
        self._mqtt = MqttConnection(
            Address(*settings.url), tls, client_id, list(self._names), self._take, self._beat
        )
        self._console, self._told_reach = None, Reach()
        if settings.console_listen:
            ask = partial(self._outboxes["notes"].offer, "look")
            self._console = Console(Address(*settings.console_listen), settings.console_hosts, ask)

    def serve(self, from_control: Iterator[Any]) -> None:
        self._mqtt.start()
        _start(self._keep_beating)
        if self._console:
            _start(partial(self._console.serve, self._tell_reach))
        for name, payload, answered in from_control:
            if name == "trust":
                self._screen.keyring = self._keyring(payload)
            elif name == "snapshot" and self._console:
                self._console.snapshots.take(payload)
            else:
                self._mqtt.publish(topics.up(self._site_id, name), payload, retain=name == "status")
            if answered:
                with self._screen_lock:
                    self._screen.note_final_answer(answered)

    def _keyring(self, listing: list[dict[str, object]]) -> Keyring:
        return Keyring(self._site_id, map(ListedKey.model_validate, listing))

    def _keep_beating(self) -> None:
        while self._mqtt.is_alive():
            self._beat()
            self._tell_reach()  # in case there was no room for it before
            time.sleep(frames.HEARTBEAT_S)

    def _beat(self) -> None:
        with self._screen_lock:  # so the beat also stops if screening hangs
            dropped = self._screen.dropped
        self._outboxes["notes"].offer("alive", self._mqtt.subscribed.is_set(), self._mqtt.problem, dropped)

    def _tell_reach(self) -> None:
        reach = self._console.reach if self._console else Reach()
        if reach != self._told_reach and self._outboxes["notes"].offer("console", *reach):
            self._told_reach = reach

    def _take(self, topic: str, payload: bytes) -> None:
        if (name := self._names.get(topic)) is None:
            return
        outbox, now_s = self._outboxes["upkeep" if name in UPKEEP else name], time.monotonic()
        with self._screen_lock:
            # It goes as a repeat would, so that the journal thins its refusal.
            went_ahead = self._screen.may_go_ahead(name, payload, now_s) and outbox.offer(name, payload, True)
            if went_ahead:
                os.sched_yield()  # control may be waiting for this core
            sort = self._screen.sort(name, payload, now_s)
        if went_ahead:
            return
        if isinstance(sort, Sort) and not outbox.offer(name, payload, sort is not Sort.NEW):
            sort = Refusal(Reason.BUSY, "Too many messages are waiting to be checked.")
        if isinstance(sort, Refusal):
            self._outboxes["notes"].offer("refused", digest(payload), sort.reason.value, sort.detail)


def main() -> None:
    begin_as_child()
    channels = {
        name: socket.socket(fileno=int(fd)) for name, fd in zip(frames.CHANNELS, sys.argv[1:], strict=True)
    }
    from_control = frames.received_on(channels["notes"])
    try:
        _Uplink(frames.Settings(*next(from_control)), channels).serve(from_control)
    except (ConnectionError, StopIteration):
        return  # the control process has gone


if __name__ == "__main__":
    main()
