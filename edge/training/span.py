"""The span that a model was trained on, which its ONNX metadata keeps."""

from typing import NamedTuple

import onnx

_KEYS = ("trained_from_ms", "trained_to_ms")
_LATEST_MS = 2**43  # in the year 2248


class Span(NamedTuple):
    from_ms: int
    to_ms: int

    def overlaps(self, from_ms: int, to_ms: int) -> bool:
        return from_ms < self.to_ms and self.from_ms < to_ms

    def as_metadata(self) -> dict[str, str]:
        return dict(zip(_KEYS, map(str, self), strict=True))


def trained_span(model: bytes) -> Span | None:
    """Of a model that has been vetted. None if it states none that makes sense."""
    metadata = {entry.key: entry.value for entry in onnx.ModelProto.FromString(model).metadata_props}
    try:
        span = Span(*(int(metadata[key]) for key in _KEYS))
    except (KeyError, ValueError):
        return None
    return span if 0 <= span.from_ms < span.to_ms < _LATEST_MS else None
