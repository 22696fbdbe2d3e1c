"""`edge plane`, as an operator types it."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

import edge.plane
from edge.cli import main
from edge.cli.plane import plane as group
from edge.plane import settings
from edge.site.section import Section
from tests.operating.support import edge as run
from tests.operating.support import edge_json, refusing_port
from tests.plane.support import SITE, Depot

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(10)]

DOCS = Path(__file__).parents[2] / "docs"
DAY = datetime.now(UTC).date() + timedelta(days=2)
HOSTILE = "\x1b[2J储能"


@pytest.fixture
def depot(tmp_path, monkeypatch):
    """On the real clock, which the commands read."""
    monkeypatch.chdir(tmp_path)
    devices = SITE["devices"] | {"储能": SITE["devices"]["big"]}
    with Depot(tmp_path, site=SITE | {"devices": devices}) as made:
        made.now_ms = time.time_ns() // 10**6
        made.add_site()
        made.gateway.tell_status()
        for name, key in made.keys.items():
            key.save(f"{name}.key")
        rows = [
            f"{DAY:%Y/%m/%d} {step // 4}:{step % 4 * 15:02};{'0,5' if step == 1 else 0}"
            for step in range(1, 97)
        ]
        Path("plan.csv").write_text("\r\n".join(["日前计划", "", "时间;储能(MW)", *rows]), encoding="gbk")
        yield made


PROPOSE = ("plane", "propose", "plan.csv", "--as", "planner", "--encoding", "gbk", "--zone", "Asia/Shanghai")


def test_a_chinese_96_point_table_becomes_a_proposal_that_cites_its_file(depot):
    proposal = edge_json(*PROPOSE)["proposal"]
    midnight = datetime(DAY.year, DAY.month, DAY.day, tzinfo=UTC) - timedelta(hours=8)
    assert proposal["payload"] == {
        "start_ms": 1000 * midnight.timestamp(),
        "step_ms": 900_000,
        "series": [{"target": "储能", "quantity": "p_kw", "values": [500] + [0] * 95, "source": 0}],
    }
    (call,) = edge_json("plane", "calls", "--trace", proposal["originator"]["task_id"])
    assert (call["id"], call["inputs"]["file"]) == (
        proposal["lineage"]["tool_calls"][0]["outputs_ref"],
        "plan.csv",
    )


def test_a_payload_in_json_can_be_proposed_too(depot):
    series = [{"target": "big", "quantity": "p_kw", "values": [7]}]
    Path("plan.json").write_text(json.dumps({"start_ms": depot.now_ms, "step_ms": 60_000, "series": series}))
    assert edge_json("plane", "propose", "plan.json", "--as", "planner")["state"] == "PENDING_HUMAN"


def test_an_approver_sees_the_summary_before_signing_and_may_decline(depot):
    short_id = edge_json(*PROPOSE)["id"][:6].upper()
    for answer, state in (("n", "PENDING_HUMAN"), ("y", "APPROVED")):
        result = CliRunner().invoke(
            main, ["plane", "approve", short_id, "--key", "dispatcher.key"], input=answer
        )
        assert result.stdout.index("储能: 0 to 500 kW; it discharges 125 kWh") < result.stdout.index(
            "Sign it?"
        )
        assert (result.exit_code, edge_json("plane", "list")[0]["state"]) == (int(answer == "n"), state)
    assert re.search(r"APPROVED +dispatcher", run("plane", "show", short_id).stdout)
    assert run("plane", "show", short_id, "--until", "released", "--wait-s", 0).exit_code == 1


def test_a_rejected_proposal_exits_with_1_and_says_why(depot):
    result = run(*PROPOSE, "--type", "DISPATCH_PLAN")
    assert (result.exit_code, "may not propose a DISPATCH_PLAN" in result.stdout) == (1, True)
    assert (edge_json("plane", "list"), len(edge_json("plane", "list", "--all"))) == ([], 1)


def test_an_envelope_is_granted_signed_listed_suspended_and_revoked(depot):
    grant = [
        "plane",
        "envelope",
        "grant",
        "depot",
        "week",
        "--kw",
        "储能=-600:600",
        "--kwh",
        "储能=900",
        "--days",
        7,
    ]
    said = run(*grant, "--level", 2, "--key", "dispatcher.key", "--yes").stdout
    assert ("储能 -600 to 600 kW, 900 kWh" in said, "is pending" in said) == (True, True)
    assert (
        "is active"
        in run("plane", "envelope", "sign", "depot", "week", "--key", "engineer.key", "--yes").stdout
    )
    assert edge_json(*PROPOSE)["state"] == "AUTO_APPROVED"
    assert (
        edge_json("plane", "envelope", "suspend", "depot", "week", "--reason", "A storm.")["state"]
        == "suspended"
    )
    assert edge_json(*PROPOSE)["state"] == "PENDING_HUMAN"
    revoked = run("plane", "envelope", "revoke", "depot", "week", "--reason", "Done.", "--wait-s", 0)
    assert (revoked.exit_code, "0 of 1 gateways have confirmed" in revoked.stdout) == (1, True)
    assert re.search(r"depot +week +revoked", run("plane", "envelope", "list").stdout)


def test_a_gateways_text_cannot_act_on_a_terminal(depot):
    depot.gateway.tell("escalation", proposal_digest=bytes(32), device="big", rule="r", detail=HOSTILE)
    assert r"\x1b[2J储能" in run("plane", "notices").stdout
    assert run("plane", "close", 1, "--conclusion", "Seen.", "--as", "engineer").exit_code == 0
    assert edge_json("plane", "notices") == []


GRANT = "envelope grant depot e --days 1 --key dispatcher.key --yes"
READABLE = "propose plan.csv --as planner --encoding gbk --zone UTC"
BAD_INPUT = {
    "propose plan.csv --as planner": "--encoding",
    "propose absent.csv --as planner": "absent.csv",
    "propose plan.csv --as planner --site depto": "write depot",
    "propose plan.csv --as planner --soc pv=5": "names no device that it applies to",
    f"{READABLE} --uses weather": "No evidence is named 'weather'",
    f"{READABLE} --envelope e": "has no envelope 'e'",
    "propose plan.csv": "--as is missing; give one of planner, agent, stranger",
    "show 123": "at least its first 6",
    "show abcdef": "No proposal's id starts with",
    "approve abcdef --key site.toml": "is not a private key",
    "revoke --reason x": "exactly one of",
    "revoke --site other --reason x": "There is no site named 'other'",
    "evidence site 2": "is kept for the site file",
    "add-site site.toml": "--gateway-key",
    "add-site site.toml --gateway-key site.toml": "64 hexadecimal digits",
    "key dispatcher.key": "cannot be made",
    "init .": "exists already",
    "init new --zone Mars": "zone is not a time zone",
    "init new --database mysql://user:secret@host/db": "is not a database that this version can use",
    "init new --database postgres:/plane": "is not a database that this version can use",
    "init new --broker mqtt://broker.invalid": "is plain MQTT to another host",
    "list --plane absent": "cannot be read",
    "serve": "mqtt is missing",
    GRANT: "allows nothing",
    f"{GRANT} --kw big=5": "write it as LOW:HIGH",
    f"{GRANT} --kw big=nan:5": "has no usable value",
    f"{GRANT} --kw big=0:5 --total-kw nan": "finite number",
    f"{GRANT} --kw big=0:5 --window 2027-01-05T17:00/2027-01-05T18:00": "is not a span of time",
}


@pytest.mark.parametrize(("typed", "said"), BAD_INPUT.items(), ids=BAD_INPUT)
def test_bad_input_exits_with_2_and_names_the_mend(depot, typed, said):
    result = run("plane", *typed.split())
    assert (result.exit_code, said in result.stderr, "secret" in result.stderr) == (2, True, False), (
        result.stderr
    )
    assert not Path("new").exists()


def test_a_plane_needs_no_tls_files_of_the_gateways(depot):
    depot.write_site(
        mqtt={"url": "mqtts://broker.invalid", "ca_file": "a", "cert_file": "b", "key_file": "c"}
    )
    assert depot.add_site().id == "depot"


def test_a_new_plane_is_empty_and_holds_its_own_key(tmp_path):
    made = edge_json("plane", "init", tmp_path / "p", "--originator", 'a "b"', "--zone", "Europe/Berlin")
    assert edge.plane.Key.load(tmp_path / "p" / "permit.key").public_hex == made["permit_key"]
    assert edge_json("plane", "sites", "--plane", tmp_path / "p") == []


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("CREATE TABLE sites (id)", "another program's tables"),
        ("CREATE TABLE plane_format (version); INSERT INTO plane_format VALUES (2)", "from a later vpp-edge"),
        (None, "is not a database"),
    ],
)
def test_a_database_that_is_not_this_planes_is_left_as_it_is(tmp_path, script, said):
    (tmp_path / "plane.toml").touch()
    if script:
        sqlite3.connect(tmp_path / "plane.db").executescript(script).connection.close()
    else:
        (tmp_path / "plane.db").write_text(
            "Not a database, though long enough to hold the header of one. " * 3
        )
    result = run("plane", "list", "--plane", tmp_path)
    assert (result.exit_code, said in result.stderr) == (1, True)
    assert b"proposals" not in (tmp_path / "plane.db").read_bytes()


def test_a_database_that_is_down_is_named_without_its_password(tmp_path):
    with refusing_port() as port:
        (tmp_path / "plane.toml").write_text(f'database = "postgresql://edge:secret@127.0.0.1:{port}/plane"')
        result = run("plane", "list", "--plane", tmp_path)
    assert (result.exit_code, "cannot be used" in result.stderr, "secret" in result.stderr) == (
        1,
        True,
        False,
    )


def test_without_the_extra_a_gateway_works_and_the_plane_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['sqlalchemy'] = None; from edge.cli import main; main()"
    for command, status in (("--help", 0), (f"init {tmp_path}", 0), (f"plane list --plane {tmp_path}", 1)):
        result = subprocess.run(
            [sys.executable, "-c", script, *command.split()], capture_output=True, text=True
        )
        assert result.returncode == status
    assert 'pip install ".[plane]"' in result.stderr


def test_the_manual_names_every_command_key_and_public_name():
    page = (DOCS / "central.md").read_text()
    names = [*group.commands, *(f"envelope {name}" for name in group.commands["envelope"].commands)]
    assert [name for name in names if f"`{name}" not in page] == []
    shapes = [shape for shape in Section.__subclasses__() if shape.__module__ == settings.__name__]
    assert [
        key for shape in shapes for key in shape.model_fields if not re.search(rf"[`.\[]{key}\b", page)
    ] == []
    library = (DOCS / "plane.md").read_text()
    public = [*edge.plane.__all__, *(name for name in vars(edge.plane.Plane) if not name.startswith("_"))]
    assert [name for name in public if not re.search(rf"`(\w+\.)?{name}\b", library)] == []


def test_the_manuals_example_of_embedding_runs(depot):
    (code,) = re.findall(r"## Embedding.*?```python\n(.*?)```", (DOCS / "plane.md").read_text(), re.DOTALL)
    names = {"start_ms": depot.now_ms + 60_000}
    exec(
        code.replace('"central"', '"."').replace('"battery"', '"big"').replace("own.key", "dispatcher.key"),
        names,
    )
    assert names["dossier"].state == "APPROVED"
