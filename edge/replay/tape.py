"""Takes down a running checker's state and cycles. It runs in the control loop, so it only copies bytes."""

import struct
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from edge.authority.plan import Plan
from edge.control.checker import Checker, Measurement
from edge.control.outcome import Finding
from edge.control.switching.tables import Question
from edge.replay import state
from edge.replay.capture import Cycle, Edit, Reply, Setting, Start, refusal_of, unmet_of
from edge.replay.spans import Span
from edge.site.site import Site
from edge.site.sources import sources_of


class Tape:
    def __init__(self, site: Site, checker: Checker) -> None:
        self._checker, self._names = checker, list(site.devices)
        self._pack = struct.Struct(f"<{len(self._names) * len(Measurement._fields)}d").pack
        self._site_spans, self._outputs = state.site_spans(checker), state.output_span(checker)
        self._plan_tables, self._plan_spans = checker.plan_tables, state.plan_spans(checker)
        # The checker comes back to its tables without plans, and a revocation's write waits for this.
        self._first_tables, self._first_spans = self._plan_tables, self._plan_spans
        curves, memory = state.curve_spans(checker), state.memory_spans(checker)
        self._curves, self._memory = _Watch(curves), _Watch(memory)
        spans = self._site_spans | self._plan_spans | curves | memory | {"outputs": self._outputs}
        layouts = {name: span.layout for name, span in spans.items()}
        self.setting = Setting(sources_of(site), layouts, self._names, Measurement._fields)
        self._advice_count = self._plan_tables.advice_count
        self._edits: dict[str, Edit] = {}
        self._newly_held: Sequence[Plan] | None = None

    def before_step(self) -> None:
        """Notes only what the step may overwrite, which is little, and which it reads anyway."""
        self._edits, self._newly_held = self._memory.edits(), None
        if (plan_tables := self._checker.plan_tables) is not self._plan_tables:
            spans = (
                self._first_spans if plan_tables is self._first_tables else state.plan_spans(self._checker)
            )
            self._plan_tables, self._plan_spans = plan_tables, spans
            self._newly_held = plan_tables.held
        if self._newly_held is not None or plan_tables.advice_count != self._advice_count:
            self._advice_count = plan_tables.advice_count
            self._edits |= {name: Edit(span.read()) for name, span in self._plan_spans.items()}

    def after_step(
        self,
        measurements: Mapping[str, Measurement],
        now_s: float,
        now_ms: int | None,
        stopped: bool,
        unmet_limits: Sequence[Finding],
    ) -> Cycle:
        checker = self._checker
        self._memory.settle()
        return Cycle(
            now_s,
            now_ms,
            stopped,
            self._pack(*chain.from_iterable(map(measurements.__getitem__, self._names))),
            checker.restriction_kw,
            self._newly_held,
            self._edits | self._curves.edits(),
            _frozen(checker.switching.question),
            self._outputs.read(),
            unmet_of(unmet_limits),
            refusal_of(checker),
        )

    def start(self) -> Start:
        """Straight after `before_step` or `after_step`."""
        spans = {name: span.read() for name, span in (self._site_spans | self._plan_spans).items()}
        return Start(spans, self._plan_tables.held, self._checker.restriction_kw)


class _Watch:
    """A row that changed in one span counts as changed in its fellows, so that a curve stays in one piece."""

    def __init__(self, spans: Mapping[str, Span]) -> None:
        self._spans = spans
        self.settle()

    def settle(self) -> None:
        self._seen = [span.read() for span in self._spans.values()]

    def edits(self) -> dict[str, Edit]:
        before = self._seen
        self.settle()
        if before == self._seen:
            return {}
        changed: set[str] = set()
        for span, old, new in zip(self._spans.values(), before, self._seen, strict=True):
            differs = np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8)
            rows = np.flatnonzero(differs.reshape(-1, span.layout.row_bytes).any(axis=1))
            changed |= {span.layout.names[row] for row in rows.tolist()}
        return {
            name: Edit(data, [row for row, each in enumerate(span.layout.names) if each in changed])
            for (name, span), data in zip(self._spans.items(), self._seen, strict=True)
        }


def _frozen(question: Question | None) -> Question | None:
    """Every device's reply, as another site file may have a condition on any."""
    if question is None:
        return None
    replies = {name: Reply(reply.read_at_s, dict(reply.values)) for name, reply in question.replies.items()}
    return question._replace(replies=replies)
