"""Writes captures, each whole or not at all, and keeps their folder under its cap. It waits for the disk."""

import errno
import os
from collections import Counter, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge.protocol.codec import digest
from edge.replay.capture import Capture, Setting, Topic
from edge.replay.folder import CaptureFile, Folder
from edge.replay.packing import MALFORMED, Summary, Unusable, compress, pack_capture, pack_setting

_BLOCK_BYTES = 4096
# Beside its own blocks a file dirties its folder, its inode and the bitmaps, and has journal records.
_OVERHEAD_BYTES = 32_768
_DRAFT = "draft"


class Written(NamedTuple):
    topic: Topic
    cost_bytes: int
    modified_s: float  # by the system clock


class Saved(NamedTuple):
    name: str
    sha256: bytes
    size_bytes: int
    summary: Summary
    cost_bytes: int


class _Kept(NamedTuple):
    file: CaptureFile
    size_bytes: int
    shared: Sequence[bytes]


class Shelf:
    """One thread uses it. Another may read its figures, and take from `removed`."""

    def __init__(self, folder: Folder, setting: Setting, max_bytes: int) -> None:
        self.size_bytes = 0
        self.removed: deque[str] = deque()
        self._folder, self._max_bytes = folder, max_bytes
        self._packed_setting = pack_setting(setting)
        self._kept: deque[_Kept] = deque()
        self._users: Counter[bytes] = Counter()
        self._part_bytes: dict[bytes, int] = {}
        self._sound_parts: set[bytes] = set()
        self._last_number = 0

    def __len__(self) -> int:
        return len(self._kept)

    def take_stock(self) -> list[Written]:
        """Once, before all else. Returns what earlier runs wrote, the oldest first."""
        written = []
        for file in self._folder.files():
            self._last_number = file.number
            with suppress(OSError):
                status, shared = file.path.stat(), []
                with suppress(Unusable, OSError, *MALFORMED):  # it stays, for replay to report
                    shared = file.summary().shared
                new_bytes = [self._find_part(key) for key in shared if key not in self._part_bytes]
                self._add(_Kept(file, _in_blocks(status.st_size), shared))
                written.append(Written(file.topic, _cost([status.st_size, *new_bytes]), status.st_mtime))
        needed = {self._folder.part_path(key) for key in self._users}
        with suppress(OSError):
            for path in {self._folder.path / _DRAFT, *self._folder.shared_path.glob("*")} - needed:
                path.unlink(missing_ok=True)
            self._make_room(0, ())
        return written

    def save(self, capture: Capture) -> Saved:
        """Raises OSError."""
        summary, data, shared = pack_capture(capture, self._packed_setting)
        lacking = {key: compress(part) for key, part in shared.items() if not self._has_part(key)}
        sizes = [len(data), *map(len, lacking.values())]
        new_bytes = sum(map(_in_blocks, sizes))
        if new_bytes + sum(self._part_bytes[key] for key in shared if key not in lacking) > self._max_bytes:
            raise OSError(errno.EFBIG, "It is larger than the room for all captures")
        file = self._folder.new_file(self._last_number + 1, capture.topic, capture.closed_at_ms)
        try:
            self._folder.shared_path.mkdir(parents=True, exist_ok=True)
            self._make_room(new_bytes, shared)
            for key, part in lacking.items():
                self._write(self._folder.part_path(key), part)
                self._find_part(key)
                self._sound_parts.add(key)
            self._write(file.path, data)
            self._last_number = file.number
            self._add(_Kept(file, _in_blocks(len(data)), summary.shared))
        finally:
            self._sweep(shared)
        return Saved(file.path.name, digest(data), len(data), summary, _cost(sizes))

    def _has_part(self, key: bytes) -> bool:
        """One from an earlier run is read once, or its damage would spoil every later capture."""
        if key in self._part_bytes and key not in self._sound_parts:
            with suppress(Unusable):
                self._folder.read_part(key)
                self._sound_parts.add(key)
        return key in self._sound_parts and self._folder.part_path(key).exists()

    def _find_part(self, key: bytes) -> int:
        path = self._folder.part_path(key)
        size_bytes = _in_blocks(path.stat().st_size) if path.exists() else 0
        self.size_bytes += size_bytes - self._part_bytes.get(key, 0)
        self._part_bytes[key] = size_bytes
        return size_bytes

    def _add(self, kept: _Kept) -> None:
        self._kept.append(kept)
        self._users.update(kept.shared)
        self.size_bytes += kept.size_bytes

    def _make_room(self, new_bytes: int, spared: Collection[bytes]) -> None:
        while self._kept and self.size_bytes + new_bytes > self._max_bytes:
            self._kept[0].file.path.unlink(missing_ok=True)
            oldest = self._kept.popleft()
            self.size_bytes -= oldest.size_bytes
            self.removed.append(oldest.file.path.name)
            self._users.subtract(oldest.shared)
            self._sweep([key for key in oldest.shared if key not in spared])

    def _sweep(self, keys: Collection[bytes]) -> None:
        for key in keys:
            if not self._users[key]:
                with suppress(OSError):  # the next start tries again
                    self._folder.part_path(key).unlink()
                self.size_bytes -= self._part_bytes.pop(key, 0)
                self._sound_parts.discard(key)
                del self._users[key]

    def _write(self, path: Path, data: bytes) -> None:
        """It is on disk before the journal can say so."""
        draft = self._folder.path / _DRAFT
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            _sync_folder(path.parent)
        except OSError:
            for remnant in (draft, path):
                with suppress(OSError):
                    remnant.unlink()
            raise


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _in_blocks(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def _cost(sizes_bytes: Sequence[int]) -> int:
    return sum(_in_blocks(size) + _OVERHEAD_BYTES for size in sizes_bytes)
