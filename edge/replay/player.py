"""Runs a capture's cycles again, beside what was recorded of them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import msgpack
import numpy as np

from edge.control.checker import Checker, Measurement
from edge.control.outcome import Outcome
from edge.control.switching.tables import Question, Refused
from edge.protocol.codec import pack
from edge.replay import state
from edge.replay.capture import Capture, Cycle, Setting, Unmet, refusal_of, unmet_of
from edge.replay.carry import carry_over, forget_places
from edge.replay.packing import Unusable
from edge.replay.spans import Span
from edge.site.reading import BadFile, listed, read_toml
from edge.site.site import Site
from edge.site.sources import Sources, load_again


class DoesNotApply(Exception):
    """Why a changed site file cannot be tried on a capture."""


class Decision(NamedTuple):
    outcomes: Mapping[str, Outcome]
    unmet: Sequence[Unmet]
    refused: Refused | None


class Played(NamedTuple):
    number: int
    cycle: Cycle
    measurements: Mapping[str, Measurement]
    recorded: Decision
    replayed: Decision


class Player:
    """Between two cycles of `play`, `checker` stands as the last step left it."""

    def __init__(self, capture: Capture, changed: Site | None = None) -> None:
        """Raises Unusable or DoesNotApply."""
        self._capture, start = capture, capture.start
        self.site = recorded = _load_site(pack(capture.setting.sources))
        self._legend = self._begin(recorded)  # it never steps, but puts names to the recorded outputs
        self.checker = running = self._begin(recorded)
        if changed:
            _check_applies(capture, recorded, changed)
            self.site, self.checker = changed, self._begin(changed)
        self._restore(state.site_spans(running), start.spans)
        self._restore(state.plan_spans(self.checker), start.spans)
        if changed:
            carry_over(running, self._legend, self.checker)
        forget_places(self.checker, self._legend)

    def play(self) -> Iterator[Played]:
        checker, legend, setting = self.checker, self._legend, self._capture.setting
        recorded_outputs = state.output_span(legend)
        for number, cycle in enumerate(self._capture.cycles, 1):
            for each in (checker, legend):
                each.restrict(*cycle.restriction_kw)
                if cycle.newly_held is not None:
                    each.hold(cycle.newly_held)
            if cycle.edits:
                spans = state.plan_spans(checker) | state.curve_spans(checker) | state.memory_spans(checker)
                for name in cycle.edits.keys() & spans.keys():
                    spans[name].take(setting.layouts[name], *cycle.edits[name])
            if cycle.question:
                checker.switching.ask(*cycle.question)
            else:
                checker.switching.ask_nothing()
            measurements = _measurements(setting, cycle)
            checker.freeze(measurements, cycle.now_s, cycle.now_ms, cycle.stopped)
            checker.step()

            recorded_outputs.take(setting.layouts["outputs"], cycle.outputs)
            recorded = Decision(legend.outcomes(), cycle.unmet, cycle.refused)
            replayed = Decision(checker.outcomes(), unmet_of(checker.unmet_limits()), refusal_of(checker))
            yield Played(number, cycle, measurements, recorded, replayed)

    def _begin(self, site: Site) -> Checker:
        checker = Checker(site)
        checker.hold(self._capture.start.held)
        checker.restrict(*self._capture.start.restriction_kw)
        return checker

    def _restore(self, spans: Mapping[str, Span], data: Mapping[str, bytes]) -> None:
        for name in spans.keys() & data.keys():
            spans[name].take(self._capture.setting.layouts[name], data[name])


@lru_cache(maxsize=1)  # captures in a row mostly have the same
def _load_site(packed_sources: bytes) -> Site:
    try:
        return load_again(Sources(*msgpack.unpackb(packed_sources)), partial(read_toml, Site))
    except BadFile as error:
        raise Unusable(f"has a site file that this version refuses: {str(error).rstrip('.')}") from error


def _measurements(setting: Setting, cycle: Cycle) -> dict[str, Measurement]:
    """A point that the capture lacks takes its default."""
    rows = np.frombuffer(cycle.readings, "<f8").reshape(len(setting.device_names), -1).tolist()
    known = [(place, point) for place, point in enumerate(setting.points) if point in Measurement._fields]
    return {
        name: Measurement(**{point: row[place] for place, point in known})
        for name, row in zip(setting.device_names, rows, strict=True)
    }


def _check_applies(capture: Capture, recorded: Site, changed: Site) -> None:
    if unread := [name for name in changed.devices if name not in recorded.devices]:
        raise DoesNotApply(f"it has no readings of {listed(unread)}")
    for name, device in changed.devices.items():
        was = recorded.devices[name]
        if device.kind != was.kind and not (device.is_switchgear and was.is_switchgear):
            raise DoesNotApply(f"{name} was {was.a_kind} then")
    for cycle in capture.cycles:
        if cycle.question:
            _check_question(cycle.question, changed)


def _check_question(question: Question, changed: Site) -> None:
    target, buses = question.request.target, changed.network.model.buses_kv if changed.network else {}
    if target not in changed.switchgear or not changed.network:
        raise DoesNotApply(f"it has a step for {target}, which the changed site cannot switch")
    if lacking := [bus for bus in question.request.de_energises if bus not in buses]:
        raise DoesNotApply(f"its step for {target} names the bus {lacking[0]}, which the changed site lacks")
