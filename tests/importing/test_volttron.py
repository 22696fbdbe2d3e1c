"""VOLTTRON's lists. The expected values are worked out from what its two drivers do with each column."""

import csv
import io
import re

import pytest

from tests.importing.support import imported, read_over_a_socket, refusal, write_list
from tests.operating.support import edge_json

REFERENCES = ("--addresses", "40001")
# The rows of each list, and what it needs to be told.
LISTS = {
    "battery_meter": (74, ()),
    "bess_modbus": (1, ()),
    "catalyst371": (42, ()),
    "ion6200": (19, REFERENCES),
    "ion6200_map": (19, REFERENCES),
    "m2000_rtu": (22, ()),
    "watts_on": (10, ()),
    "watts_on_map": (10, ()),
}
TK_HEADER = "Register Name,Address,Type,Units,Writable,Transform,Mixed Endian\n"
MODBUS_HEADER = "Volttron Point Name,Units,Modbus Register,Writable,Point Address,Mixed Endian\n"


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def recased(rows, change):
    """But for formats such as >H, whose case is their meaning."""
    return [[cell if cell.startswith(">") else change(cell) for cell in row] for row in rows]


def with_decimal_commas(rows):
    return [[re.sub(r"(?<=\d)\.(?=\d)", ",", cell) for cell in row] for row in rows]


EVERYDAY_FORMS = {
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "decimal commas": lambda rows: saved(with_decimal_commas(rows), delimiter=";"),
    "quoted decimal commas": lambda rows: saved(with_decimal_commas(rows)),
    "byte-order mark": lambda rows: "\ufeff" + saved(rows, quoting=csv.QUOTE_ALL),
    "title rows": lambda rows: "Registers; name, address and type\n\n" + saved(rows),
    "upper case": lambda rows: saved(recased(rows, str.upper)),
    "lower case": lambda rows: saved(recased(rows, str.lower)),
    "empty rows": lambda rows: saved(each for row in rows for each in ([""] * len(row), row, [])),
    "spaces": lambda rows: saved([f" {cell} " for cell in row] for row in rows),
    "columns reversed": lambda rows: saved(row[::-1] for row in rows),
}


@pytest.fixture
def lists(public_data):
    return public_data / "volttron"


def test_no_list_is_missed(lists):
    assert {path.stem for path in lists.iterdir()} == set(LISTS)


@pytest.mark.parametrize("name", LISTS)
def test_every_row_becomes_a_point_and_none_is_writable(lists, tmp_path, name):
    count, options = LISTS[name]
    result = edge_json("profiles", "import", lists / f"{name}.csv", *options, "-o", tmp_path / "new.toml")
    shown = edge_json("profiles", "show", tmp_path / "new.toml")
    assert (len(shown["reads"]), shown["sets"], result["left_out"]) == (count, [], [])


@pytest.mark.parametrize("form", EVERYDAY_FORMS)
@pytest.mark.parametrize("name", LISTS)
def test_an_everyday_form_gives_the_same_profile(lists, tmp_path, name, form):
    for path in lists.glob(f"{name}*"):
        rows = [row for row in csv.reader(path.read_text().splitlines()) if row]
        write_list(tmp_path, EVERYDAY_FORMS[form](rows), path.name)
    found, expected = (imported(folder / f"{name}.csv", *LISTS[name][1]) for folder in (tmp_path, lists))
    if "case" in form:  # a unit that is not known stays as it was typed
        found, expected = str(found).lower(), str(expected).lower()
    assert found == expected


def test_mixed_endian_floats(lists, tmp_path):
    power = "p_kw=-TOTAL INSTANTANEOUS REAL POWER (kW)"
    words = {419: [0x0000, 0x4148], 433: [0x8000, 0x4247]}
    read = read_over_a_socket(tmp_path, lists / "battery_meter.csv", "--point", power, holding=words)
    assert (read["p_kw"], read["listed_frequency_hz"]) == (-12.5, 49.875)


def test_a_step_in_the_unit(lists, tmp_path):
    options = ("--point", "p_kw=INV_REAL_PWR")
    assert read_over_a_socket(tmp_path, lists / "bess_modbus.csv", *options, holding={136: [0xCFC7]}) == {
        "p_kw": -0.12345
    }


def test_writable_chooses_the_table(lists, tmp_path):
    read = read_over_a_socket(
        tmp_path,
        lists / "catalyst371.csv",
        *("--point", "ambient_c=OaTemp"),
        inputs={1029: [0x429A, 0x0000], 1039: [0x0000, 0x000C], 1011: [0x3F80, 0]},
        holding={1011: [0x447A, 0x0000], 1029: [0x3F80, 0]},
        coils=[1110, 1105],
        discretes=[1104],
    )
    names = ("ambient_c", "serviceswitch", "returnairco2stpt", "esmmode", "coolcall1", "coolcall2")
    assert [read[name] for name in names] == [25, 12, 1000, 1, 1, 0]


def test_a_registry_with_its_map_references_and_transforms(lists, tmp_path):
    words = {0: [0x0001, 0x0002], 99: [2305], 119: [0xFF85], 137: [6789, 12]}
    options = (*REFERENCES, "--point", "p_kw=kW sum")
    read = read_over_a_socket(tmp_path, lists / "ion6200.csv", *options, holding=words)
    assert [read[name] for name in ("serial", "vln_a", "p_kw", "kwh_del")] == [65538, 230.5, -12.3, 126789]


def test_a_map_with_references_does_not_say_how_it_counts(lists):
    message = refusal(lists / "ion6200_map.csv")
    assert "row 2 ('serial') has the address '40001'" in message
    assert "--addresses 0 if it is 40001 on the wire" in message
    assert "40001 if it is holding register 0" in message


def test_hexadecimal_addresses(lists, tmp_path):
    read = read_over_a_socket(tmp_path, lists / "watts_on.csv", holding={518: [0x4366, 0x8000], 1537: [9600]})
    assert (read["voltage_average"], read["serial_baud_rate"]) == (230.5, 9600)


def test_a_multiplier_that_volttron_ignores_is_applied_only_as_told(lists, tmp_path):
    path, words, ambient = lists / "m2000_rtu.csv", {2: [2150]}, ("--point", "ambient_c=OutsideTemp")
    assert imported(path)["points"]["outsidetemp"]["unit"] == "raw"
    assert read_over_a_socket(tmp_path, path, inputs=words)["outsidetemp"] == 2150
    assert "row 4 ('OutsideTemp') has the scale '100', which may multiply or divide" in refusal(
        path, *ambient
    )
    assert (
        read_over_a_socket(tmp_path, path, *ambient, "--scales", "divide", inputs=words)["ambient_c"] == 21.5
    )


@pytest.mark.parametrize(
    ("cells", "words", "value"),
    [
        ("int16,,TRUE,scale(0.001)", [0xFC18], -1),
        ("int32,,TRUE,scale(1.000)", [0xFFFF, 0xFFFE], -2),
        ("uint16,,TRUE,scale_int(10)", [7], 70),
        ("uint32,,TRUE,mod10k(False)", [12, 3456], 123456),
        ("uint32,,TRUE,mod10k(True)", [12, 3456], 34560012),
        ("uint32,,TRUE,mod10k(False),TRUE", [12, 3456], 34560012),
        ("int32,,TRUE,mod10k(False)", [0xFFF4, 0xF280], -123456),
        ("uint64,,TRUE,mod10k64(False)", [4, 3, 2, 0], 2_0003_0004),
        ("uint64,,TRUE,mod10k64(True)", [0, 3, 2, 1], 3_0002_0001),
        ("uint64,,TRUE,mod10k48(False)", [4, 3, 2, 9], 2_0003_0004),
        ("uint64,,TRUE,mod10k48(True)", [9, 3, 2, 1], 1_0002_0003),
        ("int16,,TRUE,scale_decimal_int_signed(0.001)", [0x83CE], -0.974),
        ("int16,,TRUE,scale_decimal_int_signed(0.001)", [0x03CE], 0.974),
        ("uint16,,TRUE,scale_reg_pow_10(exponent)", [1234], 12.34),
        ("uint16,,TRUE,scale_reg(Divisor)", [1234], 1.234),
        ("uint16,,TRUE,scale_reg(exponent)", [1234], None),
        ("int64,,TRUE,,TRUE", [0xFFFB, 0xFFFF, 0xFFFF, 0xFFFF], -5),
    ],
)
def test_each_transform(tmp_path, cells, words, value):
    path = write_list(tmp_path, f"{TK_HEADER}x,10,{cells}\nexponent,20,int16,,TRUE\ndivisor,21,uint16,,TRUE")
    assert read_over_a_socket(tmp_path, path, holding={10: words, 20: [0xFFFE, 1000]})["x"] == value


@pytest.mark.parametrize(
    ("struct_format", "mixed", "words", "value"),
    [
        (">h", "", [0xFFFE], -2),
        (">H", "", [0xFFFE], 65534),
        ("<H", "", [0x3412], 0x1234),
        ("!L", "", [0x1234, 0x5678], 0x12345678),
        (">I", "TRUE", [0x5678, 0x1234], 0x12345678),
        ("<I", "", [0x7856, 0x3412], 0x12345678),
        ("<I", "TRUE", [0x3412, 0x7856], 0x12345678),
        (">d", "", [0xC029, 0, 0, 0], -12.5),
    ],
)
def test_each_struct_format(tmp_path, struct_format, mixed, words, value):
    path = write_list(tmp_path, f"{MODBUS_HEADER}x,,{struct_format},FALSE,40001,{mixed}")
    assert read_over_a_socket(tmp_path, path, inputs={40001: words}) == {"x": value}


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ("f,,TRUE,", "whose byte order depends on the computer"),
        (">F,,TRUE,", "a capital means unsigned"),
        ('"array(int16, 4)",,TRUE,', "which a profile cannot read"),
        ("float,,TRUE,mod10k(True)", "which is not one of VOLTTRON's for a f32"),
        ("int16,,TRUE,scale(0)", "which hides every value"),
        ("int16,,TRUE,scale(2**8)", "which is not a number"),
        ('int16,,TRUE,"scale(1,000)"', "which is 1 or 1000"),
        ("int16,,TRUE,scale_reg(x)", "is scaled by 'x', which is not one row with a plain number"),
        ("int16,,maybe,", "which is neither yes nor no"),
    ],
)
def test_what_cannot_be_read_names_the_row_and_the_cause(tmp_path, cells, complaint):
    message = refusal(write_list(tmp_path, f"{TK_HEADER}\nx,10,{cells}"))
    assert "row 3 ('x')" in message
    assert complaint in message


def test_a_transform_is_never_run(tmp_path):
    call = f"scale(open('{tmp_path / 'ran'}','w'))"
    assert "has the transform" in refusal(write_list(tmp_path, f'{TK_HEADER}x,1,int16,,TRUE,"{call}"'))
    assert not (tmp_path / "ran").exists()


def test_a_registry_chooses_and_renames_rows_and_its_cells_win(tmp_path):
    registers = write_list(tmp_path, f"{TK_HEADER}a,1,int16,W,TRUE\nb,2,int16,W,TRUE", "registers.csv")
    path = write_list(tmp_path, "Volttron Point Name,Register Name,Units\nPower,b,kW")
    assert "list_map.csv is missing; give their map with --map" in refusal(path)
    assert imported(path, "--map", registers)["points"] == {
        "power": {"table": "holding", "address": 2, "type": "i16", "unit": "kW"}
    }
    assert edge_json("profiles", "import", path, "--map", registers)["left_out"] == [
        {"file": str(registers), "row": 2, "why": "is not named in list.csv"}
    ]
    write_list(tmp_path, "Volttron Point Name,Register Name\nPower,c")
    assert "row 2 ('Power') names 'c', which" in refusal(path, "--map", registers)
