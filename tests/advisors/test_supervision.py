"""The keeper of models and the control process's ticks, each against a stand-in for the other side."""

import asyncio
import sqlite3
import time
from types import SimpleNamespace

from edge.advisors.models.shelf import Shelf
from edge.authority.keyring import Keyring
from edge.control.checker import Checker
from edge.daemon.advice import advisors
from edge.daemon.advice.frames import Settings
from edge.daemon.advice.keeper import Keeper
from edge.plane.models import rollback_of
from edge.protocol.codec import digest
from edge.site.site import load_site
from hil.advised_rig import advised_rig, weeks_until_now
from hil.made_models import last_week_model
from tests.operating.support import wait_for


def test_a_rollback_that_cannot_be_saved_bars_its_own_model_and_no_other(tmp_path, monkeypatch):
    with advised_rig(tmp_path, weeks_until_now(), model := last_week_model()) as rig:
        site, sent, now_ms = load_site(rig.site_path), [], time.time_ns() // 1_000_000
    keys = Keyring(site.id, site.trust.keys).listing()
    keeper = Keeper(Settings(site.id, str(site.state_dir), {}, 1, keys), 7, lambda *frame: sent.append(frame))

    def tick():
        keeper.offer(["tick", now_ms])
        return wait_for(lambda: "models" in keeper.status, "the keeper")

    def roll_back(model_digest):
        sent.clear()
        keeper.offer(
            ["model", "model_rollback", rollback_of(site.id, model_digest, rig.signers.permit), False, now_ms]
        )
        return wait_for(lambda: [frame for frame in sent if frame[0] == "receipt"], "a receipt")[0][3]

    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    tick()
    assert wait_for(lambda: keeper.in_charge, "the model").model == model
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Shelf, "save_rollback", fail)
        assert roll_back(bytes(32)) == "store_failed"
        tick()
        assert wait_for(lambda: keeper.in_charge, "the model").model == model
        assert roll_back(digest(model)) == "store_failed"
        tick()
        wait_for(lambda: "send it again" in keeper.status.get("error", ""), "the bar to be told")
        assert keeper.in_charge is None
    assert roll_back(digest(model)) is None
    assert ("error" in keeper.status, keeper.in_charge) == (False, None)


def test_no_tick_is_sent_until_the_last_has_been_answered(tmp_path, monkeypatch):
    with advised_rig(tmp_path, weeks_until_now(), None) as rig:
        site = load_site(rig.site_path)
    authority, clock, sent = SimpleNamespace(keyring=None), SimpleNamespace(now_ms=lambda: 0), []
    held = advisors.Advisors(site, site.advisors, authority, Checker(site), None, clock)
    monkeypatch.setattr(advisors, "TICK_S", 0)
    monkeypatch.setattr(held, "_send", lambda name, _: sent.append(name))

    async def count_ticks():
        ticking, counts = asyncio.create_task(held._tick()), []
        for _ in range(2):
            for _ in range(20):
                await asyncio.sleep(0)
            counts.append(len(sent))
            held._take_state({})
        ticking.cancel()
        return counts

    assert asyncio.run(count_ticks()) == [1, 2]
