"""Puts a step to the checker, around one `step()`, and reads the answer."""

import math
from collections.abc import Container, Mapping, Sequence

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.switching.tables import Standing
from edge.daemon.clock import Clock
from edge.daemon.switch_book import SwitchBook
from edge.field.driver import Driver
from edge.protocol.messages import Step
from edge.store.switching import Setback


class Clearance:
    def __init__(
        self,
        checker: Checker,
        drivers: Mapping[str, Driver],
        book: SwitchBook,
        tagged: Container[str],
        clock: Clock,
    ) -> None:
        self._checker, self._drivers, self._book, self._tagged = checker, drivers, book, tagged
        self._tables, self._clock = checker.switching, clock

    def ask(self, plan: Plan, index: int, may_loop: bool = False, assumed: Sequence[Step] = ()) -> None:
        """`assumed` are steps that have yet to run, and make this a rehearsal."""
        name, book = plan.steps[index].target, self._book
        standing = Standing(name in self._tagged, book.changed_s(name), book.operations_today(name))
        self._tables.ask_for_step(
            plan, index, standing, self._drivers, self._clock.monotonic_s(), may_loop, assumed
        )

    def answer(self) -> Setback | None:
        self._tables.ask_nothing()
        if (refused := self._checker.switching_refusal()) is None:
            return None
        figures = refused.limit, refused.value
        limit, value = (round(figure, 4) if math.isfinite(figure) else None for figure in figures)
        return Setback("refused", refused.detail, refused.rule, refused.element, limit, value)
