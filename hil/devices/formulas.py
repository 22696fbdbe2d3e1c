"""Points from other points, backwards: what the others must be for a point to come out as wanted."""

import math
from collections.abc import Mapping
from graphlib import TopologicalSorter

from hil.devices.equipment import guess
from hil.devices.placement import Table

_TERMS = ("add", "subtract", "largest")
_INPUTS = (*_TERMS, "multiply", "at_most", "negative_if", "zero_if")


class Formulas:
    def __init__(self, points: Mapping[str, Table]) -> None:
        self._points = points
        inputs = {
            name: [other for key in _INPUTS for other in point.get(key, ())]
            for name, point in points.items()
            if "address" not in point
        }
        from_inputs_up = list(TopologicalSorter(inputs).static_order())
        self._results_first = [name for name in reversed(from_inputs_up) if name in inputs]

    def work_back(self, values: dict[str, float]) -> dict[str, float]:
        """Adds the points that `values` are made from. One that is among them already stays as it is."""
        known = dict(values)
        for name in self._results_first:
            if name in known:
                self._spread(self._points[name], known[name], known)
        return known

    def _spread(self, formula: Table, result: float, known: dict[str, float]) -> None:
        has_terms = any(formula.get(key) for key in _TERMS)
        factors = list(formula.get("multiply", ()))
        is_flag = not (has_terms or factors or formula.get("at_most"))
        for at, name in enumerate(formula.get("zero_if", ())):
            is_cause = is_flag and at == 0
            known.setdefault(name, (result if math.isnan(result) else float(not result)) if is_cause else 0.0)
        for name in formula.get("negative_if", ()):
            known.setdefault(name, float(result < 0))
        if formula.get("negative_if"):
            result = abs(result)
        for name in formula.get("at_most", ()):
            known.setdefault(name, result)
        rest = result / formula.get("scale", 1)
        free = [name for name in factors if name not in known and not self._is_given(name)]
        carrier = free[0] if free and not has_terms else None
        for name in factors:
            if name != carrier:
                rest /= known.setdefault(name, guess(name, known) or 1.0) or 1.0
        if carrier:
            known[carrier] = rest
        _share(formula, rest, known)

    def _is_given(self, factor: str) -> bool:
        """A state or a voltage does not follow the product that it is a factor of."""
        return factor.endswith("_v") or not self._points[factor].keys().isdisjoint(("map", "mask"))


def _share(formula: Table, total: float, known: dict[str, float]) -> None:
    """In equal parts, as on balanced phases. Of two directions, one carries it all."""
    added, taken, largest = (formula.get(key, ()) for key in _TERMS)
    for name in largest:
        known.setdefault(name, 0.0 if added or taken else abs(total))
    total -= sum(known.get(name, 0.0) for name in added) - sum(known.get(name, 0.0) for name in taken)
    added, taken = ([name for name in names if name not in known] for names in (added, taken))
    is_taken = bool(taken) and (total < 0 or not added)
    known.update({name: 0.0 if is_taken else total / len(added) for name in added})
    known.update({name: -total / len(taken) if is_taken else 0.0 for name in taken})
