"""`edge model send`, `rollback` and `bench`, as an operator types them."""

import hashlib
import json

import numpy as np
import onnx
import pytest
from pytest import approx
from scipy.optimize import linprog

from edge import plane
from edge.plane.models import piece_of
from hil.advised_rig import advised_rig, advisors_of, await_backend, stop_and_read, weeks_until_now
from hil.bench.peak_shaving import Trial
from hil.made_models import last_week_model
from hil.past import simulated_history
from tests.operating.support import edge, edge_json, site_following_a_plan, wait_for
from tests.training.support import ms, office, write_csv

pytestmark = pytest.mark.lasts(60)


def large_model():
    model = onnx.load_from_string(last_week_model(factor=1.01))
    model.doc_string = "x" * 200_000
    return model.SerializeToString()


def central_for(rig, folder):
    """Returns the options that each command needs."""
    (central := folder / "central").mkdir()
    (central / "plane.toml").write_text(f'[mqtt]\nurl = "{rig.broker.url}"\n')
    rig.signers.approver.save(key := folder / "approver.key")
    with plane.Plane(central) as opened:
        opened.add_site(rig.site_path, (rig.daemon.state_dir / "gateway.pub").read_text())
    return "--plane", central, "--site", rig.site_id, "--key", key


def test_a_delivery_resumes_after_a_kill_and_a_rollback_puts_the_rules_in_charge(
    mosquitto, tmp_path, monkeypatch
):
    (active_path := tmp_path / "active.onnx").write_bytes(last_week_model())
    (path := tmp_path / "new.onnx").write_bytes(model := large_model())
    sent = []

    def piece_until_the_kill(site, model, index, key):
        sent.append(index)
        if sent == [0, 1, 2]:
            rig.daemon.kill()
            raise KeyboardInterrupt
        return piece_of(site, model, index, key)

    monkeypatch.setattr("edge.plane.link.piece_of", piece_until_the_kill)
    with advised_rig(tmp_path, weeks_until_now(), last_week_model()) as rig:
        rig.broker.start()
        rig.daemon.start()
        await_backend(rig)
        options = central_for(rig, tmp_path)
        assert edge("model", "send", path, *options, "--yes").exit_code == 1
        rig.daemon.start()
        receipt = edge_json("model", "send", path, *options, "--yes")
        assert (receipt["state"], receipt["digest"]) == ("shadow", hashlib.sha256(model).hexdigest())
        assert sent == [0, 1, 2, 2, 3]

        assert edge("model", "rollback", active_path, *options).output == (
            "Rolled back. The rules are in charge.\n"
        )
        wait_for(lambda: advisors_of(rig)["backends"] == {}, "the model's worker to go")
        assert edge_json("model", "rollback", receipt["digest"], *options)["state"] == "rolled_back"
        assert "is neither a file nor" in edge("model", "rollback", receipt["version"], *options).stderr
        path.write_text("time,load")
        assert "It is not an ONNX file" in edge("model", "send", path, *options, "--yes").stderr

        last = stop_and_read(rig, "model")[-1]
        assert (last["version"], last["state"]) == (receipt["version"], "rolled_back")
        assert last["signers"] == ["dispatcher"]


def test_a_site_without_the_model_back_end_refuses_a_model(mosquitto, tmp_path):
    (path := tmp_path / "new.onnx").write_bytes(last_week_model())
    with site_following_a_plan(tmp_path) as rig:
        result = edge("model", "send", path, *central_for(rig, tmp_path), "--yes")
        assert (result.exit_code, rig.daemon.status()["advisors"]) == (1, None)
    assert 'Refused, unsupported: The site file has no "model" among' in result.output


def test_perfect_foresight_is_what_a_linear_programme_finds():
    history = office(days=15)
    trial = Trial(history, history.end_ms - 7 * 86_400_000, capacity_kwh=2, rating_kw=1)
    drawn_kwh, nothing = 0.5 * np.tri(48), np.zeros((48, 1))
    rows = np.block([[-np.eye(48), -np.ones((48, 1))], [drawn_kwh, nothing], [-drawn_kwh, nothing]])
    least_kw = [
        linprog(
            [0] * 48 + [1], rows, [*-day_kw, *[2] * 48, *[0] * 48], bounds=[(-1, 1)] * 48 + [(0, None)]
        ).fun
        for day_kw in trial.imports_kw
    ]
    assert trial.perfect_peaks_kw() == approx(least_kw, abs=1e-6)


@pytest.mark.heavy
def test_bench_runs_both_back_ends_on_the_days_asked_for(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(last_week_model())
    home = simulated_history(ms("2027-01-20"), days=16, load_kw=1, pv_kw=1)
    command = "model", "bench", model, write_csv(tmp_path / "home.csv", home)
    options = "--zone", "Europe/Berlin", "--capacity-kwh", 2, "--rating-kw", 1, "--from"
    figures = json.loads(edge(*command, *options, "2027-01-19", "--json").stdout)
    assert figures["days"] == 1
    for name in ("rules", "model"):
        assert {piece.split()[0] for piece in figures[name]["pieces"]} == {name}
        assert 0 < figures[name]["share_pct"] <= 100
    assert "Choose 1 to 366 days" in edge(*command, *options, "2027-02-01").stderr
