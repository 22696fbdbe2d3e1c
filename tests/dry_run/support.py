"""Plans as files, and what `edge check --plan` says of them."""

import json

from tests.operating.support import edge

START_MS = 1_800_000_000_000  # 2027-01-15 08:00:00 UTC
HOUR_MS = 3_600_000


def payload(values, step_ms=HOUR_MS, **keys):
    """`values` by target, or by "target quantity"."""
    series = [
        {"target": target, "quantity": quantity or "p_kw", "values": column}
        for key, column in values.items()
        for target, _, quantity in [key.partition(" ")]
    ]
    return {"start_ms": START_MS, "step_ms": step_ms, "series": series, **keys}


def check_plan(site_path, plan, *options):
    path = site_path.with_name("plan")
    path.write_bytes(plan if isinstance(plan, bytes) else json.dumps(plan).encode())
    return edge("check", site_path, "--plan", path, *options)


def dry_run(site_path, plan, *options):
    result = check_plan(site_path, plan, "--json", *options)
    assert result.exit_code in (0, 1), result.output
    reply = json.loads(result.stdout)
    assert reply["ok"] == (result.exit_code == 0)
    return reply["plan"] | {"ok": reply["ok"]}


def rows(changes):
    keys = ("first_step", "last_step", "target", "asked", "given", "rule", "element")
    return [tuple(change[key] for key in keys) for change in changes]


def minutes(at_ms):
    return (at_ms - START_MS) / 60_000
