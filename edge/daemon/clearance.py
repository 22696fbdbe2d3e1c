"""Puts a step to the checker, around one `step()`, and reads the answer."""

import math
import time
from collections import Counter
from collections.abc import Container, Mapping, Sequence

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.image import Rule
from edge.control.switching.block import explain_flow
from edge.control.switching.tables import Request, Standing
from edge.daemon.switch_book import SwitchBook
from edge.field.driver import Driver
from edge.protocol.messages import Step
from edge.store.switching import Setback


class Clearance:
    def __init__(
        self, checker: Checker, drivers: Mapping[str, Driver], book: SwitchBook, tagged: Container[str]
    ) -> None:
        self._checker, self._drivers, self._book, self._tagged = checker, drivers, book, tagged
        self._tables = checker.switching
        self._flow_counts = True
        self._target, self._is_unended_tie = "", False

    def ask(self, plan: Plan, index: int, may_loop: bool = False, assumed: Sequence[Step] = ()) -> None:
        """`assumed` are steps that have yet to run, and make this a rehearsal."""
        step = plan.steps[index]
        self._flow_counts = len(assumed) <= 1  # it is solved with the tie closed, but knows no other step
        name, spent = step.target, Counter(earlier.target for earlier in plan.steps[:index])
        moves = sum(other.target == name for other in assumed)
        may_loop |= step.to == "open"  # an opening makes no loop, and may be on the way to ending one
        self._target, self._is_unended_tie = name, name in self._tables.ties and not may_loop
        self._tables.ask(
            Request(
                name,
                step.to == "closed",
                step.de_energises,
                plan.operations_permitted(name) - spent[name],
                may_loop,
            ),
            Standing(
                name in self._tagged,
                time.monotonic() if moves else self._book.changed_s(name),
                self._book.operations_today(name) + moves,
            ),
            self._drivers,
            {other.target: other.to == "closed" for other in assumed},
        )

    def answer(self) -> Setback | None:
        self._tables.ask_nothing()
        if block := self._tables.block():
            return _refusal(block.rule.name, block.element, block.detail, block.limit, block.value)
        flow = self._tables.arguments.operations[0].flow
        if flow.rule == Rule.NONE or not self._flow_counts:
            return None
        finding = self._checker.finding(flow)
        detail = explain_flow(finding, self._target, self._is_unended_tie)
        return _refusal(finding.rule.name, finding.element, detail, finding.limit, finding.value)


def _refusal(rule: str, element: str, detail: str, *figures: float) -> Setback:
    limit, value = (round(figure, 4) if math.isfinite(figure) else None for figure in figures)
    return Setback("refused", detail, rule.lower(), element, limit, value)
