"""A model's life on a gateway, in a real SQLite file. Its messages are written from the protocol alone."""

import hashlib
from contextlib import closing
from dataclasses import replace

import msgpack
import numpy as np
import onnx
import pytest

from edge.advisors.history import DAY_MS
from edge.advisors.models import delivery, scoring
from edge.advisors.models.examiner import Examiner
from edge.advisors.models.examining import Interrupted
from edge.advisors.models.library import Library
from edge.advisors.models.shelf import open_models
from edge.authority.keyring import Keyring
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import ListedKey
from hil.made_models import SURGE_KW, last_week_model
from hil.past import simulated_history
from tests.advisors.support import MIDNIGHT_MS
from tests.wire.messages import ALICE, PLANE, SITE_ID, Signer, signed

BOB = Signer("bob", "approver")
NOW_MS, PIECE = MIDNIGHT_MS, 65_536
FUTURE = simulated_history(NOW_MS + 40 * DAY_MS, days=80, load_kw=50, pv_kw=0)
GOOD, FAIR, POOR = (last_week_model(factor=factor) for factor in (1.0, 1.08, 2.0))


def padded(model, size):
    parsed = onnx.load_from_string(model)
    parsed.doc_string = "x" * size
    return parsed.SerializeToString()


def sha256(model):
    return hashlib.sha256(model).digest()


def manifest(factor=1.0):
    load_kw = np.arange(336, dtype="<f4")
    quantiles_kw = (np.outer([0.8, 1, 1.2], load_kw[:48]) * factor).astype("<f4")
    return {
        "inputs": [{"name": "load_kw", "shape": [1, 336], "test": load_kw.tobytes()}],
        "outputs": [{"name": "load_quantiles_kw", "shape": [1, 3, 48], "test": quantiles_kw.tobytes()}],
    }


class Gateway:
    def __init__(self, path, approvals_needed=1):
        self.now_ms, self.told, self._path, self._approvals_needed = NOW_MS, [], path, approvals_needed
        self.database = None
        self.restart()

    def restart(self, signers=(ALICE, BOB, PLANE)):
        if self.database:
            self.database.close()
        self.database = open_models(self._path)
        self.library = Library(self.database, self.told.append)
        keys = [ListedKey(id=each.id, role=each.role, public_key=each.public_key) for each in signers]
        self._delivery = delivery.Delivery(self.library, Keyring(SITE_ID, keys), self._approvals_needed)
        self._delivery.drop_unsigned()

    def take(self, name, signers, **body):
        payload = msgpack.packb(signed(name, msgpack.packb({"site": SITE_ID} | body), signers))
        try:
            return self._delivery.take(name, payload, self.now_ms)
        except Refusal as refusal:
            return refusal.reason.value

    def offer(self, model, signers=(ALICE,), **changes):
        factor = {FAIR: 1.08, POOR: 2.0}.get(model, 1.0)
        body = {"issued_at_ms": self.now_ms or NOW_MS, "digest": sha256(model), "size": len(model)}
        return self.take("model", signers, **body | {"manifest": manifest(factor)} | changes)

    def piece(self, model, index, data=None):
        data = model[index * PIECE : (index + 1) * PIECE] if data is None else data
        return self.take("model_piece", [PLANE], digest=sha256(model), index=index, data=data)

    def roll_back(self, model):
        return self.take("model_rollback", [PLANE], issued_at_ms=self.now_ms or NOW_MS, digest=sha256(model))

    def send(self, model, **offered):
        self.offer(model, **offered)
        return self.piece(model, 0)

    def wait(self, days, future=FUTURE):
        self.now_ms += round(days * DAY_MS)
        scoring.score_models(self.library, future.before(self.now_ms, 80 * 48), shadow_days=7)

    def states(self, *models):
        return [self.library.shelf.find(sha256(model)).state for model in models]


@pytest.fixture(autouse=True)
def _examined_here(monkeypatch):
    """A worker for each examination would take a second. test_daemon.py has them."""
    for module in (delivery, scoring):
        monkeypatch.setattr(
            module, "examine", lambda model, name, *rest: getattr(Examiner(model), name)(*rest)
        )


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path / "models.db")
    yield gateway
    gateway.database.close()


@pytest.fixture
def promoted(gateway):
    """FAIR beat the rules, and GOOD then beat FAIR."""
    for model in (FAIR, GOOD):
        gateway.send(model)
        gateway.wait(7)
    assert gateway.states(FAIR, GOOD) == ["previous", "active"]
    return gateway


def test_pieces_come_in_any_order_and_outlast_a_restart(gateway):
    model = padded(GOOD, 2 * PIECE)
    assert gateway.offer(model) == {"state": "receiving", "missing": [0, 1, 2]}
    assert gateway.piece(model, 2)["missing"] == gateway.piece(model, 2)["missing"] == [0, 1]
    gateway.restart()
    gateway.now_ms += 1000
    assert gateway.offer(model)["missing"] == [0, 1]
    gateway.piece(model, 0)
    assert gateway.piece(model, 1) == gateway.offer(model) == {"state": "shadow", "missing": []}
    assert gateway.library.shelf.file(sha256(model)) == model


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"signers": [PLANE]}, "not_approved"),
        ({"signers": [Signer("stranger", "approver")]}, "unknown_key"),
        ({"site": "another"}, "wrong_site"),
        ({"size": 8 * 2**20 + 1}, "too_large"),
        ({"issued_at_ms": NOW_MS + DAY_MS}, "not_yet_valid"),
        ({"manifest": manifest() | {"outputs": []}}, "unsupported"),
        ({"manifest": manifest(np.nan)}, "unsupported"),
    ],
)
def test_a_flawed_offer_leaves_nothing(gateway, changes, reason):
    assert gateway.offer(GOOD, **changes) == reason
    assert gateway.piece(GOOD, 0) == "unknown_proposal"


def test_a_model_needs_as_many_approvers_as_a_plan(tmp_path):
    gateway = Gateway(tmp_path / "models.db", approvals_needed=2)
    with closing(gateway.database):
        assert gateway.offer(GOOD, [ALICE]) == "not_approved"
        assert gateway.offer(GOOD, [ALICE, BOB])["state"] == "receiving"


def test_pieces_of_another_file_are_dropped(gateway):
    gateway.offer(GOOD)
    assert gateway.piece(GOOD, 0, GOOD[1:]) == gateway.piece(GOOD, 1, b"x") == "malformed"
    assert gateway.piece(GOOD, 0, GOOD[::-1]) == "digest_mismatch"
    assert gateway.piece(GOOD, 0)["state"] == "shadow"


def test_a_model_that_misses_its_test_vector_is_refused(gateway):
    assert gateway.send(GOOD, manifest=manifest(1.01)) == "unsupported"
    assert gateway.told[-1]["detail"] == "It does not give the load_quantiles_kw of its test vector."
    assert gateway.library.shelf.file(sha256(GOOD)) == b""


def test_a_replayed_older_offer_displaces_nothing(gateway):
    gateway.send(GOOD)
    assert gateway.offer(FAIR, issued_at_ms=NOW_MS - 1) == "superseded"
    assert gateway.states(GOOD) == ["shadow"]


def test_without_a_trusted_clock_only_a_rollback_is_taken(gateway):
    gateway.send(GOOD)
    gateway.now_ms = None
    assert gateway.offer(FAIR) == "clock_untrusted"
    assert gateway.roll_back(GOOD)["state"] == "rolled_back"


def test_a_model_is_promoted_only_after_its_whole_time_in_shadow(gateway):
    gateway.send(GOOD)
    gateway.wait(6.9)
    assert gateway.states(GOOD) == ["shadow"]
    gateway.wait(0.1)
    assert gateway.states(GOOD) == ["active"]
    days_kw = FUTURE.before(NOW_MS + 7 * DAY_MS, 14 * 48).load_kw
    misses_kw = abs(days_kw[336:] - days_kw[:336])
    by_hand_kw = np.mean([misses_kw[first : first + 48] for first in range(0, 289, 12)])
    assert gateway.told[-1]["errors_kw"]["load"]["model"] == pytest.approx(by_hand_kw, abs=1e-4)


def test_days_without_history_do_not_count_as_shadow(gateway):
    load_kw = FUTURE.load_kw.copy()
    load_kw[41 * 48 : 44 * 48] = np.nan
    gateway.send(GOOD)
    gateway.wait(8, replace(FUTURE, load_kw=load_kw))
    assert gateway.states(GOOD) == ["shadow"]


def test_one_that_loses_to_the_rules_is_rejected(gateway):
    gateway.send(POOR)
    gateway.wait(7)
    assert (gateway.states(POOR), gateway.told[-1]["detail"]) == (
        ["rejected"],
        "It does not score better than the rules.",
    )


def test_one_that_beats_the_rules_but_not_the_present_model_is_rejected(gateway):
    for model in (GOOD, FAIR):
        gateway.send(model)
        gateway.wait(7)
    assert gateway.states(GOOD, FAIR) == ["active", "rejected"]


def test_one_that_fails_in_shadow_is_rejected(gateway):
    load_kw = FUTURE.load_kw.copy()
    load_kw[41 * 48 - 1] = SURGE_KW
    gateway.send(model := last_week_model("nan"))
    gateway.wait(2, replace(FUTURE, load_kw=load_kw))
    assert gateway.states(model) == ["rejected"]


def test_the_rules_take_back_what_an_active_model_no_longer_does_better(promoted):
    """From now on, all days are alike but for noise."""
    load_kw = FUTURE.load_kw.copy()
    load_kw[47 * 48 :] = np.random.default_rng(1).normal(50, 5, 33 * 48)
    promoted.wait(20, replace(FUTURE, load_kw=load_kw))
    assert (promoted.told[-1]["state"], promoted.told[-1]["serves"]) == ("active", [])
    assert promoted.roll_back(POOR)["active"] is None


def test_a_rollback_brings_back_the_model_before_and_then_the_rules(promoted):
    assert promoted.roll_back(GOOD) == {"state": "rolled_back", "active": sha256(FAIR)}
    assert promoted.roll_back(GOOD)["active"] == sha256(FAIR)
    assert promoted.roll_back(FAIR) == {"state": "rolled_back", "active": None}


def test_after_a_rollback_only_a_new_offer_brings_the_model_back_and_to_shadow(promoted):
    promoted.roll_back(GOOD)
    assert promoted.offer(GOOD, issued_at_ms=NOW_MS + 7 * DAY_MS) == "revoked"
    promoted.now_ms += 1
    assert promoted.send(GOOD)["state"] == "shadow"


def test_sending_the_previous_model_again_leaves_it_the_one_to_return_to(promoted):
    assert promoted.offer(FAIR)["state"] == "previous"
    assert promoted.roll_back(GOOD)["active"] == sha256(FAIR)


@pytest.mark.parametrize("killed", [GOOD, FAIR], ids=["the active one's", "the new one's"])
def test_nothing_is_decided_while_a_worker_is_killed(gateway, monkeypatch, killed):
    gateway.send(GOOD)
    gateway.wait(7)
    gateway.send(FAIR)
    examine = scoring.examine

    def unless_killed(model, *rest):
        if model == killed:
            raise Interrupted("Its process ended by SIGKILL.")
        return examine(model, *rest)

    monkeypatch.setattr(scoring, "examine", unless_killed)
    gateway.wait(7)
    assert gateway.states(GOOD, FAIR) == ["active", "shadow"]
    assert gateway.library.shelf.find(sha256(GOOD)).serves == ("load",)
    monkeypatch.setattr(scoring, "examine", examine)
    gateway.wait(0.25)
    assert gateway.states(GOOD, FAIR) == ["active", "rejected"]


def test_a_rollback_may_overtake_its_model(gateway):
    assert gateway.roll_back(GOOD) == {"state": None, "active": None}
    assert gateway.offer(GOOD) == "revoked"


def test_models_go_with_the_key_that_signed_them(promoted):
    assert promoted.offer(GOOD, [BOB])["state"] == "active"
    promoted.restart(signers=[BOB, PLANE])
    assert promoted.states(FAIR, GOOD) == ["key_removed", "active"]
    promoted.restart(signers=[ALICE, PLANE])
    assert promoted.states(GOOD) == ["key_removed"]
