"""Where a replayed cycle departs from the recorded one, in words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edge.control.image import Cause
from edge.control.outcome import Finding, Outcome
from edge.control.switching.tables import Refused
from edge.replay.capture import Unmet
from edge.replay.player import Played

_SHOWN_KW = 0.001  # with a changed site file, less is only the solver's rounding


class Difference(NamedTuple):
    cycle: int
    subject: str
    aspect: str
    recorded: str
    replayed: str


class _Aspect(NamedTuple):
    """Wording may change between versions, so it is never compared."""

    words: str
    identity: object = None
    figures: Sequence[float] = ()


def differences(played: Played, exact: bool) -> Iterator[Difference]:
    """If not `exact`, the value that a verdict quotes is not compared."""
    recorded, replayed = played.recorded, played.replayed
    pairs = [
        (name, aspect, before, after)
        for name, outcome in replayed.outcomes.items()
        for (aspect, before), after in zip(
            _aspects(recorded.outcomes[name], exact).items(), _aspects(outcome, exact).values(), strict=True
        )
    ]
    pairs.append(("site", "unmet limits", _unmet(recorded.unmet, exact), _unmet(replayed.unmet, exact)))
    if question := played.cycle.question:
        answers = _answer(recorded.refused, exact), _answer(replayed.refused, exact)
        pairs.append((question.request.target, "switching", *answers))
    for subject, aspect, before, after in pairs:
        if not _are_alike(before, after, exact):
            # The figures may differ beyond the digits that the words have.
            words = [
                f"{each.words} {list(each.figures)}" if before.words == after.words else each.words
                for each in (before, after)
            ]
            yield Difference(played.number, subject, aspect, *words)


def mode_words(outcome: Outcome) -> str:
    cause = "" if outcome.cause is Cause.NONE else f" ({outcome.cause.name.lower().replace('_', ' ')})"
    plan = f" under {outcome.plan.digest.hex()[:12]}" if outcome.plan else ""
    return f"{outcome.mode.name}{cause}{plan}"


def setpoint_words(outcome: Outcome) -> str:
    return f"{outcome.p_kw + 0.0:g} kW" + (f" and {outcome.q_kvar:g} kvar" if outcome.q_kvar else "")


def finding_words(finding: Finding | None) -> str:
    return f"{finding.action.name.lower()}, for {finding}" if finding else "none"


def answer_words(refused: Refused | None) -> str:
    return f"refused: {refused.detail}" if refused else "cleared"


def _aspects(outcome: Outcome, exact: bool) -> dict[str, _Aspect]:
    grounds = outcome.mode, outcome.cause, outcome.plan and outcome.plan.permit.digest
    return {
        "setpoint": _Aspect(setpoint_words(outcome), figures=(outcome.p_kw, outcome.q_kvar)),
        "mode": _Aspect(mode_words(outcome), grounds),
        "verdict": _finding(outcome.verdict, exact),
        "plan passed over": _finding(outcome.fallback, exact),
        "follows its setpoint": _Aspect("yes" if outcome.following else "no", outcome.following),
    }


def _finding(finding: Finding | None, exact: bool) -> _Aspect:
    if finding is None:
        return _Aspect("none")
    return _Aspect(finding_words(finding), finding.identity, _figures(finding, exact))


def _answer(refused: Refused | None, exact: bool) -> _Aspect:
    if refused is None:
        return _Aspect(answer_words(None))
    return _Aspect(answer_words(refused), (refused.rule, refused.element), _figures(refused, exact))


def _unmet(unmet: Sequence[Unmet], exact: bool) -> _Aspect:
    return _Aspect(
        "; ".join(each.detail for each in unmet) or "none",
        [(each.rule, each.element) for each in unmet],
        [figure for each in unmet for figure in _figures(each, exact)],
    )


def _figures(broken: Finding | Refused | Unmet, exact: bool) -> list[float]:
    return [broken.limit, broken.value] if exact else [broken.limit]


def _are_alike(one: _Aspect, other: _Aspect, exact: bool) -> bool:
    return one.identity == other.identity and all(
        first.hex() == second.hex() or (not exact and math.isclose(first, second, abs_tol=_SHOWN_KW))
        for first, second in zip(one.figures, other.figures, strict=True)
    )
