"""A simulated past for a gateway: its history, and a model that arrived some days ago."""

import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from edge.advisors import history_store
from edge.advisors.history import DAY_MS, DAY_STEPS, STEP_MS, History
from edge.advisors.history_store import HalfHour
from edge.advisors.models import shelf
from edge.advisors.models.delivery import Delivery
from edge.advisors.models.library import Library
from edge.authority.keyring import Keyring
from edge.plane import Key, offer_model
from edge.plane.models import piece_of
from edge.protocol.models import PIECE_BYTES, ModelOffer, ModelPiece
from edge.site.site import Site

_EVENING_H, _NOON_H = 18.5, 12.0
_SATURDAY = 2  # of the epoch's first week


def simulated_history(end_ms: int, days: int, load_kw: float, pv_kw: float, seed: int = 0) -> History:
    """A load of about `load_kw`, with an evening peak and quiet weekends, and PV under drifting cloud."""
    end_ms -= end_ms % STEP_MS
    draw, times_ms = np.random.default_rng(seed), end_ms + STEP_MS * np.arange(-days * DAY_STEPS, 0)
    hours, day_numbers = times_ms % DAY_MS / 3_600_000, times_ms // DAY_MS
    is_weekend = (day_numbers - _SATURDAY) % 7 < 2
    shape = 0.7 + 1.8 * np.exp(-(((hours - _EVENING_H) / 1.5) ** 2)) + 0.4 * (abs(hours - _NOON_H) < 5)
    loads_kw = load_kw * shape * np.where(is_weekend, 0.6, 1.0) * draw.lognormal(0, 0.08, len(hours))
    clear = np.interp(times_ms, np.linspace(times_ms[0], end_ms, days), draw.uniform(0.3, 1.0, days))
    return History(end_ms, loads_kw, pv_kw * clear * np.cos((hours - _NOON_H) / 12 * np.pi).clip(0) ** 1.5)


def half_hours_of(history: History) -> Iterator[HalfHour]:
    """As if no battery had run."""
    for step, (load_kw, pv_kw) in enumerate(
        zip(history.load_kw.tolist(), history.pv_kw.tolist(), strict=True)
    ):
        if not math.isnan(load_kw + pv_kw):
            yield HalfHour(history.start_ms + step * STEP_MS, load_kw, pv_kw, load_kw - pv_kw)


def give_history(site: Site, history: History) -> None:
    site.state_dir.mkdir(mode=0o700, exist_ok=True)
    with closing(history_store.open_history(site.state_dir / history_store.FILE_NAME)) as database:
        history_store.save(database, half_hours_of(history))


def give_model(site: Site, model: bytes, approver: Key, at_ms: int) -> None:
    """By the gateway's own code. It is left in shadow, for the daemon to score."""
    with closing(shelf.open_models(site.state_dir / shelf.FILE_NAME)) as database:
        keyring = Keyring(site.id, site.trust.keys)
        delivery = Delivery(Library(database, lambda _: None), keyring, site.trust.approvals_needed)
        delivery.take(ModelOffer.NAME, offer_model(site.id, model, approver, now_ms=at_ms), at_ms)
        for index in range(math.ceil(len(model) / PIECE_BYTES)):
            delivery.take(ModelPiece.NAME, piece_of(site.id, model, index, approver), at_ms)
