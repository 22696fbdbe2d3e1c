"""A capture as a file: gzip around two MessagePack maps, a summary and a body.

What many captures have in common is a part, named by its SHA-256. A small one is in the body, and a large
one is left to a file of its own.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgpack
import numpy as np
from pydantic import BaseModel

from edge.authority.keyring import Verified
from edge.authority.plan import Plan, Schedule
from edge.control.switching.tables import Question, Refused, Request, Standing
from edge.protocol.codec import decode, digest, pack
from edge.protocol.messages import Approval, Envelope, Order, Permit, Signed
from edge.protocol.refusals import Refusal
from edge.protocol.signing import wire_type
from edge.replay.capture import TOPICS, Capture, Cycle, Edit, Reply, Setting, Start, Topic, Trigger, Unmet
from edge.replay.spans import Layout, Place
from edge.site.sources import Sources

FORMAT_VERSION = 1
# What bytes of the wrong shape raise, wherever they are first used.
MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(zlib.error, msgpack.UnpackException, Refusal),
)
_GZIP = 31
_BIN_32 = b"\xc6"
_LARGEST_INLINE_BYTES = 4096
_MOST_UNPACKED_BYTES = 2**29
_SUMMARY_PIECE_BYTES = 4096
_SIGNED_SHAPES = {wire_type(shape.NAME): shape for shape in (Approval, Envelope, Permit)}
_VERSION = version("vpp-edge")


class Unusable(Exception):
    """The rest of a sentence about a capture."""


class Summary(BaseModel):
    format: int
    version: str
    topic: Topic
    observing: bool
    closed_at_ms: int
    from_ms: int | None  # these two are None while the clock is untrusted
    to_ms: int | None
    cycles: int
    triggers: list[dict[str, str | int]]
    shared: list[bytes]


class Packed(NamedTuple):
    summary: Summary
    data: bytes
    shared: Mapping[bytes, bytes]  # by digest, and not yet compressed


def compress(data: bytes) -> bytes:
    return zlib.compress(data, wbits=_GZIP)


def decompress(data: bytes) -> bytes:
    stream = zlib.decompressobj(_GZIP)
    plain = stream.decompress(data, _MOST_UNPACKED_BYTES)
    if not stream.eof or stream.unused_data:
        raise ValueError("it is cut short, or runs on")
    return plain


def pack_setting(setting: Setting) -> bytes:
    layouts = {name: layout._asdict() for name, layout in setting.layouts.items()}
    return pack(setting._asdict() | {"sources": setting.sources._asdict(), "layouts": layouts})


def pack_capture(capture: Capture, packed_setting: bytes) -> Packed:
    """Little of this is Python, since a busy thread would hold up the control loop."""
    parts: dict[bytes, bytes] = {}

    def part(data: bytes) -> bytes:
        parts[key := digest(data)] = data
        return key

    def plan_fields(plan: Plan) -> dict[str, object]:
        parts[plan.digest] = plan.schedule.proposal_bytes
        signers = {"approvers": sorted(plan.grant.signers), "permitted_by": sorted(plan.permit.signers)}
        return {"proposal": plan.digest, "order": part(plan.as_renewal()), **signers}

    start, cycles = capture.start, capture.cycles
    body = {
        "setting": part(packed_setting),
        "start": start._asdict() | {"held": [*map(plan_fields, start.held)]},
        "cycles": [_cycle_fields(cycle, plan_fields) for cycle in cycles],
    }
    shared = {key: data for key, data in parts.items() if len(data) > _LARGEST_INLINE_BYTES}
    body["parts"] = [data for key, data in parts.items() if key not in shared]
    times_ms = [cycle.now_ms for cycle in cycles if cycle.now_ms is not None]
    gravest_first = sorted(capture.triggers, key=lambda trigger: -TOPICS.index(trigger.topic))
    summary = Summary(
        format=FORMAT_VERSION,
        version=_VERSION,
        topic=capture.topic,
        observing=capture.observing,
        closed_at_ms=capture.closed_at_ms,
        from_ms=min(times_ms, default=None),
        to_ms=max(times_ms, default=None),
        cycles=len(cycles),
        triggers=[{"cycle": capture.triggers[trigger], **trigger._asdict()} for trigger in gravest_first],
        shared=list(shared),
    )
    series = {
        "readings": [cycle.readings for cycle in cycles],
        "outputs": [cycle.outputs for cycle in cycles],
    }
    stream = zlib.compressobj(wbits=_GZIP)
    pieces = [pack(summary.model_dump()), *_body_pieces(body, series)]
    return Packed(summary, b"".join([*map(stream.compress, pieces), stream.flush()]), shared)


def unpack_summary(read: Callable[[int], bytes]) -> Summary:
    """Reads no more of the file than it needs."""
    stream, unpacker = zlib.decompressobj(_GZIP), msgpack.Unpacker()
    while piece := read(_SUMMARY_PIECE_BYTES):
        unpacker.feed(stream.decompress(piece))
        for fields in unpacker:
            return _summary(fields)
    raise ValueError("it is cut short")


def unpack_capture(data: bytes, read_shared: Callable[[bytes], bytes]) -> Capture:
    unpacker = msgpack.Unpacker(max_buffer_size=_MOST_UNPACKED_BYTES)
    unpacker.feed(decompress(data))
    summary, body = _summary(unpacker.unpack()), unpacker.unpack()
    parts = {digest(part): part for part in body["parts"]} | {key: read_shared(key) for key in summary.shared}
    schedules: dict[bytes, Schedule] = {}

    def plan(fields: Any) -> Plan:
        if (key := fields["proposal"]) not in schedules:
            schedules[key] = Schedule(parts[key])
        order = decode(Order, parts[fields["order"]])
        grant, permit = (order.grant, fields["approvers"]), (order.permit, fields["permitted_by"])
        return Plan(schedules[key], _as_verified(*grant), _as_verified(*permit))

    start = body["start"]
    columns = (_separate(body[name], summary.cycles) for name in ("readings", "outputs"))
    return Capture(
        _setting(msgpack.unpackb(parts[body["setting"]])),
        Start(start["spans"], [*map(plan, start["held"])], tuple(start["restriction_kw"])),
        [_cycle(plan, *each) for each in zip(body["cycles"], *columns, strict=True)],
        {
            Trigger(*(str(each[key]) for key in Trigger._fields)): int(each["cycle"])
            for each in summary.triggers
        },
        summary.topic,
        summary.observing,
        summary.closed_at_ms,
    )


def _summary(fields: Any) -> Summary:
    if fields["format"] > FORMAT_VERSION:
        raise Unusable("was written by a newer vpp-edge; upgrade to open it")
    return Summary.model_validate(fields)


def _body_pieces(
    body: Mapping[str, object], series: Mapping[str, Sequence[bytes]]
) -> Iterator[bytes | memoryview]:
    """One map. MessagePack would keep other threads waiting while it copied the series; NumPy does not."""
    yield msgpack.Packer().pack_map_header(len(body) + len(series))
    yield from (pack(name) + pack(value) for name, value in body.items())
    for name, rows in series.items():
        table = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), len(rows[0]))
        yield pack(name) + _BIN_32 + table.size.to_bytes(4, "big")
        yield table.T.copy().data  # each byte's values over time come side by side, where most are alike


def _separate(data: bytes, count: int) -> list[bytes]:
    return [data[index::count] for index in range(count)]


def _cycle_fields(cycle: Cycle, plan_fields: Callable[[Plan], object]) -> dict[str, object]:
    fields: dict[str, object] = {
        "now_s": cycle.now_s,
        "now_ms": cycle.now_ms,
        "stopped": cycle.stopped,
        "restriction_kw": cycle.restriction_kw,
    }
    if cycle.newly_held is not None:
        fields["held"] = [*map(plan_fields, cycle.newly_held)]
    if cycle.edits:
        fields["edits"] = {name: edit._asdict() for name, edit in cycle.edits.items()}
    if cycle.unmet:
        fields["unmet"] = [unmet._asdict() for unmet in cycle.unmet]
    if question := cycle.question:
        request = question.request._asdict() | {"de_energises": list(question.request.de_energises)}
        fields["question"] = question._asdict() | {
            "request": request,
            "standing": question.standing._asdict(),
        }
    if cycle.refused:
        fields["refused"] = cycle.refused._asdict()
    return fields


def _cycle(plan: Callable[[Any], Plan], fields: Any, readings: bytes, outputs: bytes) -> Cycle:
    return Cycle(
        fields["now_s"],
        fields["now_ms"],
        fields["stopped"],
        readings,
        tuple(fields["restriction_kw"]),
        [*map(plan, fields["held"])] if "held" in fields else None,
        {name: Edit(**edit) for name, edit in fields.get("edits", {}).items()},
        _question(fields["question"]) if "question" in fields else None,
        outputs,
        [Unmet(**unmet) for unmet in fields.get("unmet", ())],
        Refused(**fields["refused"]) if "refused" in fields else None,
    )


def _question(fields: Any) -> Question:
    return Question(
        Request(**fields["request"]),
        Standing(**fields["standing"]),
        {name: Reply(*reply) for name, reply in fields["replies"].items()},
        fields["assumed_closed"],
        fields["flow_counts"],
    )


def _setting(fields: Any) -> Setting:
    layouts = {
        name: Layout(
            each["names"], each["row_bytes"], {key: Place(*at) for key, at in each["fields"].items()}
        )
        for name, each in fields["layouts"].items()
    }
    return Setting(Sources(**fields["sources"]), layouts, fields["device_names"], fields["points"])


def _as_verified(signed: Signed | None, signers: Sequence[str]) -> Verified[Any]:
    """On the gateway's word: it checked the signatures against the keys that it trusted then."""
    if signed is None:
        raise ValueError("a plan lacks its grant")
    body = decode(_SIGNED_SHAPES[signed.type], signed.body)
    return Verified(body, digest(signed.body), frozenset(signers), signed)
