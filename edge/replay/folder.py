"""Where captures lie, and reading them. `captures/shared` holds the large parts that they name."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, cast

from edge.protocol.codec import digest
from edge.replay.capture import TOPICS, Topic
from edge.replay.packing import MALFORMED, Summary, Unusable, decompress, unpack_summary

_NAME = re.compile(rf"(\d+)-\d{{8}}T\d{{6}}Z-({'|'.join(TOPICS)})\.capture")


class CaptureFile(NamedTuple):
    number: int
    topic: Topic
    path: Path

    def summary(self) -> Summary:
        with self.path.open("rb") as file:
            return unpack_summary(file.read)


class Folder:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "captures"
        self.shared_path = self.path / "shared"

    def files(self) -> list[CaptureFile]:
        """The oldest first, by number: the clock may have been set since."""
        return sorted(filter(None, map(self.file_named, (path.name for path in self.path.glob("*")))))

    def file_named(self, name: str) -> CaptureFile | None:
        match = _NAME.fullmatch(name)
        return CaptureFile(int(match[1]), cast(Topic, match[2]), self.path / name) if match else None

    def new_file(self, number: int, topic: Topic, at_ms: int) -> CaptureFile:
        name = f"{number:06}-{datetime.fromtimestamp(at_ms / 1000, UTC):%Y%m%dT%H%M%SZ}-{topic}.capture"
        return CaptureFile(number, topic, self.path / name)

    def part_path(self, key: bytes) -> Path:
        return self.shared_path / key.hex()

    def read_part(self, key: bytes) -> bytes:
        """Raises Unusable."""
        name = self.part_path(key).relative_to(self.path)
        try:
            if digest(data := decompress(self.part_path(key).read_bytes())) == key:
                return data
        except OSError as error:
            raise Unusable(f"needs {name}, which cannot be read ({error.strerror})") from error
        except MALFORMED:
            pass
        raise Unusable(f"needs {name}, which is damaged")
