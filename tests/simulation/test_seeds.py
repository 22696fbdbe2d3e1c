"""A fixed set of seeds, chosen to meet every fault and every check in little time."""

import pytest

from hil.simulation.campaign import repeat_command, summarise
from hil.simulation.run import simulate

SEEDS = (7, 10, 11, 22, 36, 38)
JUDGED = {
    "authority": [
        "setpoints under a permit",
        "setpoints under none",
        "flawed messages answered",
        "late or outranked orders answered",
        "setpoints that set out in time",
    ],
    "revoked": [
        "setpoints that a revoked plan would have set",
        "orders answered after their revocation",
        "envelopes revoked while one of their plans governs",
        "setpoints that set out in time",
    ],
    "limits": [
        *(
            f"{kind}: {what}"
            for kind in ("current", "voltage", "group", "grid")
            for what in ("met, and near", "passed, for less than the time to answer")
        ),
        "batteries at an end of their charge",
        "cycles under an energy cap",
    ],
    "switching": [
        "sequences run to their end",
        "halts by an interlock",
        "halts for a spent id",
        "halts in doubt",
    ],
    "records": [
        f"{what} looked for at the end"
        for what in ("acceptances", "endings", "`start`", "`exit`", "`stop`", "`release`", "`tag`", "`untag`")
    ],
    "recovery": ["devices on their plan once all faults are over", "cycles on a `grid` series"],
}
FAULTS = {
    *("link cut", "loss, repeats and delay", "replay", "retained messages", "forgery"),
    *(
        "dead device",
        "slow device",
        "frozen device",
        "disobedient device",
        "switchgear fault",
        "breaker trip",
    ),
    *("clock step", "full disk", "slow disk", "kill -9", "power cut", "SIGTERM"),
    *("load or sun step", "frequency event", "local stop", "tag"),
}


def test_every_check_holds_and_none_is_idle():
    results = [simulate(seed) for seed in SEEDS]
    for result in results:
        if failure := result.failure:
            pytest.fail(
                "\n".join(
                    [f"{failure.check}: {failure.detail}", *failure.events, repeat_command(result.seed)]
                )
            )
    summary = summarise(results)
    assert summary["faults"].keys() == FAULTS
    assert [
        (check, what) for check in JUDGED for what in JUDGED[check] if what not in summary["checks"][check]
    ] == []
