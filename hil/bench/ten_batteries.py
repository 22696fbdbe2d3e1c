"""A meter and ten unlike batteries that track a `grid` series against a noisy load."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random

from edge import plane
from hil.plant import METER, Battery, Plant
from hil.rig import Rig

_COLLECT_S = 600.0
_LOAD_KW, _NOISE_KW, _IMPORT_LIMIT_KW = 200.0, 50.0, 230  # the noise keeps running into the limit
# No two alike, or their records would deflate to next to nothing.
_RATINGS_KW = {f"battery{number}": 55 + 10 * number for number in range(10)}
STIR_S = 0.05
BATTERIES = {
    name: {"kind": "battery", "min_kw": -rating_kw, "max_kw": rating_kw, "capacity_kwh": 400}
    for name, rating_kw in _RATINGS_KW.items()
}
SITE_ID = "bench"
SITE = {
    "id": SITE_ID,
    "cycle_s": 0.1,
    "grid": {"meter": METER, "max_export_kw": 500, "max_import_kw": _IMPORT_LIMIT_KW},
    # With a meter that may lag, the checker would sit out half of the noise.
    "devices": {METER: {"kind": "meter", "settle_s": 0}} | BATTERIES,
}


def new_plant() -> Plant:
    return Plant({name: Battery(capacity_kwh=400, soc_pct=30 + kw / 5) for name, kw in _RATINGS_KW.items()})


def stir(plant: Plant, draw: Random) -> None:
    plant.base_load_kw = draw.gauss(_LOAD_KW, _NOISE_KW)


def approved_plan(rig: Rig, steps: int, step_s: float) -> Sequence[bytes]:
    """A proposal and its grant. The batteries charge and discharge by turns, so they last for any run."""
    series_kw = [-_LOAD_KW + (15, -15)[step % 2] for step in range(steps)]
    proposal = plane.propose(SITE_ID, {"grid": {"p_kw": series_kw}}, agent="bench", step_s=step_s)
    limits = {name: plane.Limit(min_kw=-kw, max_kw=kw) for name, kw in _RATINGS_KW.items()}
    limits["grid"] = plane.Limit(min_kw=-_IMPORT_LIMIT_KW, max_kw=500)
    return proposal, plane.approve(proposal, limits, rig.signers.approver, valid_s=steps * step_s)


@contextmanager
def acknowledging(rig: Rig) -> Iterator[None]:
    is_over = threading.Event()

    def collect() -> None:
        while not is_over.is_set():
            for _batch in link.collect(rig.signers.permit, _COLLECT_S):
                pass

    with rig.link() as link:
        threading.Thread(target=collect, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()
