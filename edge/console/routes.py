"""What each path answers."""

import json
import math
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from edge.console import exposition, health, metrics
from edge.console.snapshots import Snapshots

_STATIC = Path(__file__).with_name("static")
_TEXT = "text/plain; charset=utf-8"
_CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
_MAX_NAME_CHARS = 200


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = _TEXT

    @classmethod
    def saying(cls, status: HTTPStatus, reason: str) -> "Response":
        return cls(status, f"{reason}\n".encode())


class Routes:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        # A request picks from this list, and so never becomes a path on the disk.
        self._files = {"/": _STATIC / "index.html"} | {
            f"/static/{path.relative_to(_STATIC)}": path for path in _STATIC.rglob("*") if path.is_file()
        }

    def answer(self, target: str) -> Response:
        path, _, query = target.partition("?")
        if file := self._files.get(path):
            return Response(HTTPStatus.OK, file.read_bytes(), _CONTENT_TYPES.get(file.suffix, _TEXT))
        match path:
            case "/healthz":
                return self._health()
            case "/metrics":
                return self._metrics()
            case "/snapshot.json":
                return self._snapshot(parse_qs(query).get("chart", [""])[0][:_MAX_NAME_CHARS])
        return Response.saying(HTTPStatus.NOT_FOUND, "there is no such page")

    def _health(self) -> Response:
        if ailment := health.ailment(self._snapshots.get()):
            return Response.saying(HTTPStatus.SERVICE_UNAVAILABLE, ailment)
        return Response.saying(HTTPStatus.OK, "ok")

    def _metrics(self) -> Response:
        if (snapshot := self._snapshots.get()) is None:
            return Response.saying(HTTPStatus.SERVICE_UNAVAILABLE, health.NO_ANSWER)
        text = exposition.exposition(metrics.families(snapshot))
        return Response(HTTPStatus.OK, text.encode(), exposition.CONTENT_TYPE)

    def _snapshot(self, chart: str) -> Response:
        if (snapshot := self._snapshots.get(chart)) is None:
            return Response.saying(HTTPStatus.SERVICE_UNAVAILABLE, health.NO_ANSWER)
        view = snapshot | {"chart": snapshot["charts"][chart], "is_cycling": not health.ailment(snapshot)}
        del view["charts"]
        text = json.dumps(_as_json(view), separators=(",", ":"))
        return Response(HTTPStatus.OK, text.encode(), _CONTENT_TYPES[".json"])


def _as_json(value: object) -> object:
    """Digests are hexadecimal, and whatever is not a number is null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _as_json(each) for key, each in value.items()}
    return value.hex() if isinstance(value, bytes) else value
