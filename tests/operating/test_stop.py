from tests.operating.support import (
    PLAN_KW,
    SAFE_KW,
    assert_came_down_a_curve,
    edge,
    edge_json,
    forget_writes,
    wait_for_plan,
    wait_for_setpoints,
    wait_for_writes,
)


def assert_starts_stopped(rig):
    forget_writes(rig.plant)
    rig.daemon.start()
    wait_for_writes(rig.plant)
    assert rig.daemon.status()["mode"] == "STOP"
    wait_for_setpoints(rig.plant, SAFE_KW)


def test_a_stop_runs_the_curve_and_outlasts_a_kill_until_it_is_released(rig):
    battery = rig.plant.units["battery"]
    assert edge_json("stop", rig.site_path) == {"stopped": True, "daemon_running": True}
    wait_for_setpoints(rig.plant, SAFE_KW)
    assert_came_down_a_curve(battery, PLAN_KW)

    rig.daemon.kill()
    assert_starts_stopped(rig)
    assert set(battery.writes_kw.copy()) == {0}

    assert edge_json("release", rig.site_path) == {"stopped": False, "daemon_running": True}
    wait_for_plan(rig)


def test_stop_and_release_are_kept_for_a_daemon_that_is_not_running(rig):
    rig.daemon.kill()
    assert "no device is told until one starts" in edge("stop", rig.site_path).stdout
    assert_starts_stopped(rig)

    rig.daemon.kill()
    assert edge_json("release", rig.site_path) == {"stopped": False, "daemon_running": False}
    rig.daemon.start()
    wait_for_plan(rig)
    kinds = [record["kind"] for record in edge_json("journal", "show", rig.site_path)]
    assert [kind for kind in kinds if kind in ("start", "stop", "release")][-4:] == [
        "stop",
        "start",
        "release",
        "start",
    ]


def test_a_mistake_in_the_site_file_does_not_stand_in_the_way_of_a_stop(rig):
    rig.site_path.write_text(rig.site_path.read_text().replace("max_kw", "max_kv"))
    assert edge("stop", rig.site_path).exit_code == 0
    wait_for_setpoints(rig.plant, SAFE_KW)


def test_with_a_failing_disk_a_stop_holds_and_a_release_does_not(rig):
    latches = rig.daemon.state_dir / "latches.db"
    intact = latches.read_bytes()
    latches.write_bytes(b"not a database" * 100)
    try:
        stop, release = edge("stop", rig.site_path), edge("release", rig.site_path)
    finally:
        latches.write_bytes(intact)
    assert (stop.exit_code, release.exit_code) == (1, 1)
    assert "Stopped, but only until the next start" in stop.stderr
    assert "Not released" in release.stderr
    wait_for_setpoints(rig.plant, SAFE_KW)
