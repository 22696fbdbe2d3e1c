"""From a row to one of the gateway's points or controls, and into a file."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.site.register_lists import columns
from edge.site.register_lists.cells import key_of
from tests.importing.support import imported, read_over_a_socket, refusal, write_list
from tests.operating.support import edge, edge_json
from tests.site.support import write_files

PAGE = (Path(__file__).parents[2] / "docs" / "importing.md").read_text(encoding="utf-8")
LIST = """\
Name,Address,Type,Scale,Unit,Access
L1,0,i16,,W,R
L2,1,i16,0.1,kW,R
Charge,2,u16,0.1,%,R
Target,3,i16,x10,W,RW
Trigger,4,i16,,var,W
Count,5,u16,,,RW
Count,6,u16,,,RW
"""


@pytest.fixture
def path(tmp_path):
    return write_list(tmp_path, LIST)


@pytest.mark.parametrize(
    ("name", "row", "unit", "value"),
    [
        ("p_kw", "x", "Watts", 0.5),
        ("p_kw", "x", "KW", 500),
        ("p_kw", "x", "MW", 500_000),
        ("p_kw", "x", "mW", 0.0005),
        ("p_kw", "x", "10 W", 5),
        ("p_kw", "Power (W)", "", 0.5),
        ("q_kvar", "x", "VAr", 0.5),
        ("soc_pct", "x", "0.1%", 50),
        ("soc_pct", "x", "‰", 50),
        ("voltage_v", "x", "0.01kV", 5000),
        ("current_a", "x", "mA", 0.5),
        ("frequency_hz", "x", "0.1 Hz", 50),
        ("top_oil_c", "x", "0.1 degF", 10),
        ("ambient_c", "x", "K", 226.85),
    ],
)
def test_units_are_converted(tmp_path, name, row, unit, value):
    path = write_list(tmp_path, f"Name,Address,Type,Unit\n{row},0,u16,{unit}")
    assert read_over_a_socket(tmp_path, path, "--point", f"{name}={row}", holding={0: [500]}) == {name: value}


def test_powers_add_up_each_with_its_unit_and_sign(tmp_path, path):
    options = ("--point", "p_kw=l1", "--point", "p_kw=-L2")
    read = read_over_a_socket(tmp_path, path, *options, holding={0: [1500, 40]})
    assert (read["p_kw"], read["l1"], read["l2"]) == (-2.5, 1500, 4)


def test_a_row_means_something_to_the_gateway_only_under_its_exact_name(tmp_path):
    text = "Name,Address,Type,Unit\nP (kW),0,i16\nAvailable,1,u16\nsoc_pct,2,u16\nq_kvar,3,i16,var"
    read = read_over_a_socket(tmp_path, write_list(tmp_path, text), holding={0: [1, 2, 3, 4]})
    assert read == {"listed_p_kw": 1, "listed_available": 2, "soc_pct": 3, "q_kvar": 0.004}


def test_the_user_is_told_of_a_row_that_its_name_alone_makes_the_gateways(tmp_path):
    path = write_list(tmp_path, "Name,Address,Type,Unit\ncurrent_a,0,u16,A\ncurrent_b,1,u16,A")
    assert "row 2 ('current_a') is taken for the gateway's" in edge("profiles", "import", path).stderr


@pytest.mark.parametrize(("unit", "scale"), [("0.01 %", 0.01), ("‰", 0.1)])
def test_a_setpoint_in_per_cent_is_a_share_of_the_rating(tmp_path, unit, scale):
    path = write_list(tmp_path, f"Name,Address,Type,Unit\nLimit,0,u16,{unit}")
    assert imported(path, "--control", "p_kw=Limit")["controls"] == {
        "p_kw": {"table": "holding", "address": 0, "type": "u16", "scale": scale, "percent_of": "rating"}
    }
    assert "choose another row" in refusal(path, "--point", "p_kw=Limit")


def test_only_the_controls_that_are_asked_for_are_writable(path):
    assert "controls" not in imported(path, "--point", "p_kw=Target")
    assert imported(path, "--control", "p_kw=-Target", "--control", "q_kvar=Trigger")["controls"] == {
        "p_kw": {"table": "holding", "address": 3, "type": "i16", "scale": -0.01},
        "q_kvar": {"table": "holding", "address": 4, "type": "i16", "scale": 0.001, "read_back": False},
    }


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--point p_kw", "names no row; write it as p_kw=ROW"),
        ("--point pkw=L1", "write p_kw"),
        ("--point soc_pct=Charg", "names no row that was imported; write charge"),
        ("--point p_kw=Count", "write count for row 7, count_2 for row 8"),
        ("--point p_kw=count_2", "row 8 ('Count') has no unit, and p_kw is in kW"),
        ("--point q_kvar=L1", "row 2 ('L1') has the unit 'W', and q_kvar is in kvar"),
        ("--point q_kvar=Trigger", "is write-only"),
        ("--point p_kw=L1 --point p_kw=l1", "a second time"),
        ("--point soc_pct=Charge --point soc_pct=L1", "a second time"),
        ("--control p_kw=L1", "is not a writable holding register"),
        ("--control p_kw=Target --table input", "is not a writable holding register"),
        ("--control soc_pct=Target", "use one of p_kw, q_kvar"),
    ],
)
def test_a_choice_that_cannot_hold_is_refused(path, options, complaint):
    assert complaint in refusal(path, *options.split())


def test_a_file_is_replaced_only_when_asked_and_only_by_a_profile(tmp_path, path):
    (output := tmp_path / "mine.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to(path)
    assert "exists already" in refusal(path, "-o", output)
    assert "names no row" in refusal(path, "-o", output, "--force", "--point", "p_kw=nothing")
    assert "cannot be written" in refusal(path, "-o", tmp_path / "missing" / "new.toml")
    for own in (path, tmp_path / "link.toml"):
        assert "is the name of a register list" in refusal(path, "-o", own, "--force")
    assert (output.read_text(), path.read_text()) == ("mine", LIST)
    assert edge("profiles", "import", path, "-o", output, "--force").exit_code == 0
    assert output.read_text() == edge("profiles", "import", path).stdout


HEADINGS = "Name,Address,Type,Scale,Unit,Registers,Bit,Table,Transform,Value offset,Word swap"
WORDS = [
    "",
    "",
    "",
    "0",
    "1",
    "2",
    "0.1",
    "1e99",
    "-",
    "x",
    "y",
    "u16",
    "i32",
    ">f",
    "bool",
    "string",
    "W",
    "coil",
]
WORDS += ["y_sf", "scale_reg(y)", "mod10k(True)", "scale_reg_pow_10(y)", "4x0", "5-1", "0W", "°F", "p_kw"]


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, 10), st.sampled_from(WORDS) | st.text(max_size=4), max_size=4))
def test_any_cells_give_a_profile_that_loads_or_a_message(tmp_path_factory, changes):
    folder = tmp_path_factory.getbasetemp()
    cells = dict(enumerate(["x", "0", "i32", "", "W", *[""] * 6])) | changes
    path = write_list(folder, f"{HEADINGS}\n{','.join(cells.values())}\ny,9,i16")
    result = edge("profiles", "import", path, "-o", folder / "any.toml", "--force", "--point", "p_kw=x")
    assert result.exit_code in (0, 2)
    assert result.exit_code == 2 or "p_kw" in edge_json("profiles", "show", folder / "any.toml")["reads"]


def test_the_example_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed, command, profile = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)[:3]
    write_list(tmp_path, listed, "acme.csv")
    assert edge(*shlex.split(command.replace("\\\n", ""))[1:]).exit_code == 0
    assert (tmp_path / "acme.toml").read_text() == profile
    assert (
        "battery"
        in edge_json("check", write_files(tmp_path, {"devices.battery.profile": "acme.toml"}))["devices"]
    )


def test_the_headings_in_the_manual_are_understood():
    table = PAGE.partition("## Columns")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|[^|]*\|([^|]*)\|", table, re.MULTILINE)
    headings = re.findall("`(.*?)`", "".join(cells))
    assert len(headings) > 30
    assert [heading for heading in headings if not columns.candidates([key_of(heading)])] == []
