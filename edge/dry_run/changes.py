"""Where what is written differs from what was asked for, step by step."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from edge.authority.plan import Plan
from edge.control.image import Cause, Rule
from edge.control.outcome import Finding, Outcome
from edge.dry_run.ideal_site import IdealSite
from edge.dry_run.strategies import STRATEGY
from edge.protocol.messages import GRID, Limit

_SAME_KW = 0.005
_EQUAL_OF_VALUE = 0.005
_LAST_OF_A_WAIT = 0.005  # of the rating: what may be left of a move when the site counts as settled
_TRACKED_OF_RATINGS = 0.002
_FOR_HEADROOM = (Rule.EXPORT_HEADROOM, Rule.IMPORT_HEADROOM)

_NOT_PERMITTED = "not_permitted", "the permit leaves it out, or the grant is not valid then"
_DEAD_BUS = "dead_bus", "no source reaches its bus"

Asked = Mapping[tuple[str, str], float]  # by target and quantity


@dataclass
class Change:
    """For an unmet limit, `asked` is the limit and `given` what is reached."""

    target: str
    quantity: str
    asked: float
    given: float
    rule: str
    element: str
    action: str
    detail: str
    first_step: int = 0
    last_step: int = 0
    from_ms: int = 0

    @property
    def subject(self) -> tuple[str, ...]:
        return self.target, self.quantity, self.rule, self.element, self.action

    def covers(self, other: "Change") -> bool:
        """Whether it is of the same value, in all of the other's steps."""
        is_same = (self.target, self.quantity) == (other.target, other.quantity)
        return is_same and self.first_step <= other.first_step and other.last_step <= self.last_step


class Changes:
    """Keeps the largest change of each kind in each step, and folds runs of equal steps."""

    def __init__(self) -> None:
        self._by_step: dict[tuple[int, tuple[str, ...]], Change] = {}

    def add(self, change: Change, step: int, now_ms: int) -> None:
        change.first_step, change.last_step, change.from_ms = step, step, now_ms
        known = self._by_step.setdefault((step, change.subject), change)
        if abs(change.given - change.asked) > abs(known.given - known.asked) + _SAME_KW:
            known.given, known.detail = change.given, change.detail

    def folded(self) -> list[Change]:
        runs: list[Change] = []
        latest: dict[tuple[str, ...], Change] = {}
        for change in self._by_step.values():
            run = latest.get(change.subject)
            if run and run.last_step + 1 == change.first_step and _equal(run, change):
                run.last_step = change.last_step
            else:
                latest[change.subject] = replace(
                    change, asked=round(change.asked, 3), given=round(change.given, 3)
                )
                runs.append(latest[change.subject])
        return runs


def _equal(one: Change, other: Change) -> bool:
    near = math.isclose(one.given, other.given, rel_tol=_EQUAL_OF_VALUE, abs_tol=_SAME_KW)
    return near and abs(one.asked - other.asked) <= _SAME_KW


def corrections(
    ideal: IdealSite, plan: Plan, asked: Asked, outcomes: Mapping[str, Outcome]
) -> Iterator[Change]:
    for (name, quantity), value in asked.items():
        if name != GRID and (change := _of_device(ideal, name, quantity, value, outcomes[name])):
            yield change
    yield from _of_grid(ideal, asked, [outcomes[name] for name in _pool(ideal, plan, asked)])


def beyond_advice(ideal: IdealSite, plan: Plan, now_ms: int) -> Iterator[Change]:
    """The batteries of this moment's strategy that no advice could move."""
    strategy = plan.proposal.payload.strategy_at(now_ms)
    for name in strategy.targets if strategy else ():
        if not ideal.is_live(name):
            rule, detail = _DEAD_BUS
        elif not (plan.is_live(now_ms) and plan.permit.body.effect_limits.get(name, Limit()).range_kw):
            rule, detail = _NOT_PERMITTED
        else:
            continue
        yield Change(name, STRATEGY, 0.0, 0.0, rule, name, "correct", f"{name}: {detail}")


def side_effects(
    ideal: IdealSite, plan: Plan, asked: Asked, outcomes: Mapping[str, Outcome]
) -> Iterator[Change]:
    """On the devices of which the plan asks no active power."""
    pool = _pool(ideal, plan, asked)
    for name, outcome in outcomes.items():
        if outcome.verdict and (name, "p_kw") not in asked and name not in pool:
            usual_kw, given_kw = (
                ideal.able_kw(name, kw) for kw in (ideal.site.devices[name].unplanned_kw, outcome.p_kw)
            )
            if abs(given_kw - usual_kw) > _SAME_KW:
                yield _found(name, "p_kw", usual_kw, given_kw, outcome.verdict)


def unmet_limits(ideal: IdealSite) -> Iterator[Change]:
    for finding in ideal.checker.unmet_limits():
        yield _found(finding.element, "", finding.limit, finding.value, finding)


def _found(target: str, quantity: str, asked: float, given: float, finding: Finding) -> Change:
    rule, action = finding.rule.name.lower(), finding.action.name.lower()
    return Change(target, quantity, asked, given, rule, finding.element, action, str(finding))


def _of_device(ideal: IdealSite, name: str, quantity: str, asked: float, outcome: Outcome) -> Change | None:
    given = outcome.p_kw if quantity == "p_kw" else outcome.q_kvar
    finding = outcome.fallback or outcome.verdict

    def because(rule: str, detail: str) -> Change:
        return Change(name, quantity, asked, given, rule, name, "correct", f"{name}: {detail}")

    if not ideal.is_live(name):
        given = 0.0
        return because(*_DEAD_BUS) if asked else None
    if abs(given - asked) <= _SAME_KW:
        return None
    # A cap that stands above the sun either way takes nothing away.
    harmless = quantity == "p_kw" and abs(ideal.able_kw(name, given) - ideal.able_kw(name, asked)) <= _SAME_KW
    harmless |= abs(given - asked) <= _LAST_OF_A_WAIT * ideal.site.devices[name].rating_kw
    if harmless and (finding is None or finding.rule in _FOR_HEADROOM):
        return None
    if finding:
        return _found(name, quantity, asked, given, finding)
    if outcome.cause not in (Cause.NONE, Cause.NO_PLAN):
        return because(outcome.cause.name.lower(), f"it is in {outcome.mode.name}")
    limit = outcome.plan.permit.body.effect_limits[name] if outcome.plan else None
    if limit is None or (limit.range_kw if quantity == "p_kw" else limit.range_kvar) is None:
        return because(*_NOT_PERMITTED)
    if ideal.site.devices[name].stages_kw:
        return because("stage", "it takes only its stages")
    return because("waiting", "it waits for room that others have yet to leave")


def _pool(ideal: IdealSite, plan: Plan, asked: Asked) -> list[str]:
    """The devices that serve this step's `grid` values."""
    if not any((GRID, quantity) in asked for quantity in ("p_kw", "min_kw", "max_kw")):
        return []
    taken = ideal.site.switchgear.keys() | {target for target, _ in asked}
    return [
        name for name, limit in plan.permit.body.effect_limits.items() if limit.range_kw and name not in taken
    ]


def _of_grid(ideal: IdealSite, asked: Asked, pool: list[Outcome]) -> Iterator[Change]:
    """Tracking has no verdict for a value that is out of reach, so the meter is the judge."""
    for quantity, side in (("p_kw", 0), ("min_kw", -1), ("max_kw", 1)):
        if (value := asked.get((GRID, quantity))) is None:
            continue
        miss_kw = side * (ideal.grid_kw - value) if side else abs(ideal.grid_kw - value)
        if miss_kw <= _TRACKED_OF_RATINGS * sum(
            device.rating_kw for device in ideal.site.controlled.values()
        ):
            continue
        if finding := next(filter(None, (outcome.fallback or outcome.verdict for outcome in pool)), None):
            yield _found(GRID, quantity, value, ideal.grid_kw, finding)
        else:
            detail = "grid: the devices that serve it have no more power, energy or room"
            yield Change(GRID, quantity, value, ideal.grid_kw, "out_of_reach", GRID, "correct", detail)
