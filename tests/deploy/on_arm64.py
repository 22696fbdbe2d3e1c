"""One order from end to end. Only `make test-arm64` collects it."""

from tests.operating.support import PLAN_KW, SAFE_KW, setpoints_kw, site_following_a_plan


def test_a_signed_order_moves_a_battery_through_the_cross_built_kernel(mosquitto, tmp_path):
    with site_following_a_plan(tmp_path) as rig:
        status = rig.daemon.status()
        assert "on aarch64" in status["machine"]
        assert (status["kernel"], status["mode"]) == ("built", "PLAN")
        assert setpoints_kw(rig.plant)["battery"] == PLAN_KW
        rig.daemon.process.terminate()
        assert rig.daemon.process.wait() == 0
        assert setpoints_kw(rig.plant) == SAFE_KW
