"""A virtual site with the gateway's own advisors. A question is answered by the next cycle."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from edge import plane
from edge.advisors import adviser, history_store
from edge.advisors.dispatcher import Dispatcher
from edge.advisors.history import History
from edge.advisors.isolated import Isolated
from edge.advisors.worker import STARTUP_S
from edge.daemon.advice.counsel import Counsel
from edge.daemon.advice.tally import Tally
from hil.past import half_hours_of
from hil.plant import Plant
from hil.site_file import Signers
from hil.virtual import VirtualSite


class AdvisedSite(VirtualSite):
    """It starts where its history ends. Use it in a `with` block, which ends its workers."""

    def __init__(self, site: Mapping[str, Any], plant: Plant, past: History) -> None:
        super().__init__(site, plant, past.end_ms)
        assert self.site.advisors is not None
        self.records: list[Mapping[str, object]] = []
        self.history = history_store.in_memory()
        history_store.save(self.history, half_hours_of(past))
        self.dispatcher = Dispatcher(self.site.advisors.prefer, lambda: plant.now_s)
        self.counsel = Counsel(
            self.site, self.site.advisors, self.checker, lambda _, fields: self.records.append(fields)
        )
        self.is_answering = True
        self._tally = Tally(self.checker.tables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispatcher.close()
        self.history.close()

    def add_backend(self, backend: Isolated) -> None:
        self.dispatcher.add(backend)
        backend.health(STARTUP_S)  # virtual days would pass while it starts

    def cycle(self) -> None:
        self.measure()
        now_ms = self.now_ms
        self.counsel.enter(now_ms)
        self.decide()
        if half_hour := self._tally.follow(now_ms):
            history_store.save(self.history, [half_hour])
        questions = self.counsel.follow(self.authority.plans, self.outcomes, self._tally.base_kw, now_ms)
        for digest, question in questions.items() if self.is_answering else ():
            self.counsel.hear(digest, adviser.answer(question, self.history, self.dispatcher))


def strategy_order(
    site_id: str,
    signers: Signers,
    strategies: Sequence[plane.Strategy],
    limits: Mapping[str, plane.Limit],
    now_ms: int | None = None,
    step_s: float = 1,
    **terms: Any,
) -> bytes:
    """Permitted to its end, unless `terms` say otherwise."""
    length_s = strategies[-1].after_s + strategies[-1].for_s
    proposal = plane.propose(site_id, agent="operator", step_s=step_s, strategies=strategies, now_ms=now_ms)
    grant = plane.approve(proposal, limits, signers.approver, valid_s=length_s, now_ms=now_ms)
    return plane.permit(proposal, grant, signers.permit, **{"run_s": length_s, **terms}, now_ms=now_ms)
