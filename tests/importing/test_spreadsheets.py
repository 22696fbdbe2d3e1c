"""Plain register lists, as makers and installers type them."""

import pytest

from tests.importing.support import imported, read_over_a_socket, refusal, write_list
from tests.operating.support import edge, edge_json

FROM_0 = ("--addresses", "0")


def point(folder, text, *options):
    return imported(write_list(folder, text), *options)["points"]["x"]


@pytest.mark.parametrize(
    "text",
    [
        "Name,Address,Type,Scale,Unit,Table\nx,100,int32,0.1,V,input",
        "No.,Signal Name,R/W,Type,Unit,Resolution,Modbus Address,Quantity,FC\n1,x,RO,I32,V,0.1,100,2,04",
        "Register;Description;Data type;Type;Divisor;Units\n100;x;Signed 32-bit;Input register;10;Volts",
        "Adresse;Bezeichnung;Datentyp;Faktor;Einheit;Function code\n100;x;DINT;0,1;V;0x04",
        "parameter\tstart_address\tformat\tsize\tdecimals\tuom\tregister_type\nx\t100\tS32\t4\t1\tv\t3x",
        "Address (hex)|Name|Data Type|Unit|Function\n0064|x|int32_t|0.1V|FC4",
        "Name,Input register,Type,Factor,Unit\nx,100~101,signed,1/10,V",
        'Tag,Offset,Type,Registers,Multiplier,Unit,Area\nx,64h,int,2,"x0,1",V,Input Registers',
    ],
)
def test_the_headings_and_words_that_people_use(tmp_path, text):
    expected = {"table": "input", "address": 100, "type": "i32", "scale": 0.1, "unit": "V"}
    assert point(tmp_path, text, *FROM_0) == expected


@pytest.mark.parametrize(
    ("heading", "address", "counting", "place"),
    [
        ("Address", "100", "0", ("holding", 100)),
        ("Address", "100", "1", ("holding", 99)),
        ("Address", "0x64", "1", ("holding", 99)),
        ("Address", "40101", "0", ("holding", 40101)),
        ("Address", "40101", "40001", ("holding", 100)),
        ("Address", "30001", "40001", ("input", 0)),
        ("Address", '"40,101"', "40001", ("holding", 100)),
        ("Address", "40 101", "40001", ("holding", 100)),
        ("Address", "\uff11\uff10\uff10", "0", ("holding", 100)),
        ("Address", "100.0", "0", ("holding", 100)),
        ("Address", "0", None, ("holding", 0)),
        ("Address", "3x0101", None, ("input", 100)),
        ("Address", "465536", None, ("holding", 65535)),
        ("PDU address", "40101", None, ("holding", 40101)),
        ("Address (0-based)", "100", None, ("holding", 100)),
        ("Register (1-based)", "100", None, ("holding", 99)),
        ("Address (dec)", "0100", "0", ("holding", 100)),
        ("Hex address", "0100", "0", ("holding", 256)),
    ],
)
def test_addresses(tmp_path, heading, address, counting, place):
    options = ("--addresses", counting) if counting else ()
    found = point(tmp_path, f"Name,{heading},Type\nx,{address},u16", *options)
    assert (found["table"], found["address"]) == place


@pytest.mark.parametrize("address", ["1", "100", "0x64", "30001", "40101"])
def test_how_a_list_counts_is_never_guessed(tmp_path, address):
    message = refusal(write_list(tmp_path, f"Name,Address,Type\nx,{address},u16"))
    assert f"row 2 ('x') has the address '{address}', and the list does not say how it counts" in message


def test_one_hexadecimal_address_puts_the_others_in_doubt(tmp_path):
    path = write_list(tmp_path, "Name,Address,Type\nx,20,u16\ny,2A,u16")
    assert "row 3 ('y') has the address '2A', which seems hex" in refusal(path, *FROM_0, "--skip-bad-rows")


@pytest.mark.parametrize(
    ("scales", "option", "scale"),
    [
        (["0,001"], None, 0.001),
        (["1E-02"], None, 0.01),
        (["-0.1"], None, -0.1),
        (["/100"], None, 0.01),
        (["x10"], None, 10),
        (["10"], "multiply", 10),
        (["10"], "divide", 0.1),
        (["-2"], "exponent", 0.01),
        (["1.000", "0,5"], "multiply", 1000),
        (["1.250", "0.5"], "multiply", 1.25),
    ],
)
def test_scales(tmp_path, scales, option, scale):
    rows = [f"{name};{at};u16;{text}" for at, (name, text) in enumerate(zip("xy", scales, strict=False))]
    options = ("--scales", option) if option else ()
    assert point(tmp_path, "\n".join(["Name;Address;Type;Gain", *rows]), *options)["scale"] == scale


@pytest.mark.parametrize(
    ("headings", "cells", "complaint"),
    [
        ("Type,Gain", "1,u16,10", "has the scale '10', which may multiply or divide; add --scales"),
        ("Type,Scale", "1,u16,-1", "has the scale '-1', which may multiply or divide"),
        ("Type,Scale", "1,u16,1.000", "has the scale '1.000', which is 1 or 1000"),
        ("Type,Scale", "1,u16,0,1", "has the cell '1', beyond the last heading"),
        ("Type,Scale,Unit", "1,u16,0.1,0.1V", "has the scale '0.1', and another beside it"),
        ("Type,Scale", "1,u16,=1/10", "which is not a number"),
        ("Type,Scale", "1,u16,?", "which is not a number"),
        ("Type,Scale", "1,u16,10³", "which is not a number"),
        ("Type", "4.01E+04,u16", "which a spreadsheet may have rounded"),
        ("Type", "1,int", "has the type 'int', which does not say how long it is"),
        ("Type", "1,", "has no type"),
        ("Type", ",u16", "has no address"),
        ("Type", "1,float16", "which a profile cannot read"),
        ("Type", "1,bool", "may be a coil, a discrete input or a register"),
        ("Type", "0100,u16", "which may be hexadecimal"),
        ("Type", "1.000,u16", "which is not understood"),
        ("Type", "5.3,u16", "which is not understood"),
        ("Type", "-5,u16", "which is not understood"),
        ("Type", "65536,u16", "which cannot be counted from 0"),
        ("Type", "65535,u32", "which leaves no room for its u32"),
        ("Type", "1-4,u16", "does not fill its 4 registers"),
        ("Type,Registers", "1,u32,1", "does not fill its 1 registers"),
        ("Type,Length", "1,string,8", "may be in registers or in bytes"),
        ("Type,Endian", "1,u32,little", "has the order 'little', which is not definite"),
        ("Type,Table", "1,u16,coil", "the coil table holds single bits"),
        ("Type,Table", "1,u16,eeprom", "write holding, input, coil or discrete"),
        ("Type,Bit", "1,u16,16", "from 0 to 15"),
        ("Type,Access", "1,u16,admin", "write R, W or RW"),
    ],
)
def test_a_doubt_names_the_row_and_the_cause(tmp_path, headings, cells, complaint):
    path = write_list(tmp_path, f"Title\n\nName,Address,{headings}\nx,{cells}")
    message = refusal(path, *FROM_0)
    assert message.startswith(f"Error: {path}: row 4 ('x') ")
    assert complaint in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "has no header row"),
        ("x,1,u16", "has no header row"),
        ("Name,Address\nx,0", "has no column for the type"),
        ("Name,Address,Type\n", "has no register to read"),
        ("Name,Address (dec),Address (hex),Type\nx,0,0,u16", "may both give the address"),
        ("Name,Register,Offset,Type\nx,40002,1,u16", "Offset may be of the value or of the address"),
        ('Name,Address,Type\nx,0,u16\n"y,1,u16\nz,2,u16', "row 3 is not valid CSV"),
        ("Name,Address,Type\n" + "x,0,u16\n" * 2001, "has more than 2,000 rows"),
        ("Name,Address,Type" + ",x" * 198, "has more than 200 columns"),
        (" " * (2**20 + 1), "is larger than 1 MiB"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_usable_list_is_refused(tmp_path, text, complaint):
    assert complaint in refusal(write_list(tmp_path, text))


def test_the_longest_list_imports(tmp_path):
    rows = "".join(f"Same name,{address},u16\n" for address in range(2000))
    assert len(imported(write_list(tmp_path, "Name,Address,Type\n" + rows))["points"]) == 2000


def test_orders_bits_offsets_and_scale_factors_over_a_socket(tmp_path):
    text = """\
Name;Register;Type;Byte order;Bit;Scale;Value offset;Unit
Power;30001;float;DCBA;;;;W
Energy;30003;u32;CDAB;;0,1;;kWh
Fault;40001;bool;;3
Ready;40001;u16;;0
Heat;40002;u16;;;0,1;-40;°C
Current;40003;i16;;;A_SF;;A
A_SF;40004;sunssf
Relay;00005;bool
Door;10005
"""
    read = read_over_a_socket(
        tmp_path,
        write_list(tmp_path, text),
        *("--addresses", "40001"),
        inputs={0: [0x0080, 0xBB44, 0x86A0, 0x0001]},
        holding={0: [0x0008, 615, 0xFB2E, 0xFFFE]},
        coils=[4],
    )
    expected = {"power": 1500, "energy": 10000, "fault": 1, "ready": 0, "heat": 21.5, "current": -12.34}
    assert read == expected | {"a_sf": -2, "relay": 1, "door": 0}


def test_an_order_that_is_given_overrules_the_list(tmp_path):
    text = "Name,Address,Type,Word order\nx,0,u32,little"
    assert point(tmp_path, text)["word_order"] == "little"
    found = point(tmp_path, text, "--word-order", "big", "--byte-order", "little")
    assert (found.get("word_order"), found["byte_order"]) == (None, "little")


def test_the_other_rows_show_what_a_length_counts(tmp_path):
    assert point(tmp_path, "Name,Address,Type,Size\ny,0,u32,4\nx,2,ASCII,16")["length"] == 8
    assert point(tmp_path, "Name,Address,Type,Size\ny,0,u32,2\nx,2,ASCII,16")["length"] == 16


UNTIDY = """\
Acme meter
Name,Address,Type,Access,Colour
Measurements
Power,0,i16,R
Reserved,1,u16,R
Name,Address,Type,Access,Colour
# checked in May
Reset,2,u16,W
Clock,3,datetime,R
Power,4,i32,R
Overlap,5,i16,R
"""


def test_every_row_is_a_point_or_is_named_as_left_out(tmp_path):
    path = write_list(tmp_path, UNTIDY)
    assert "row 9 ('Clock')" in refusal(path)
    assert list(imported(path, "--skip-bad-rows")["points"]) == ["power", "power_2", "overlap"]
    result = edge("profiles", "import", path, "--skip-bad-rows")
    for told in (
        "rows above the header are left out: 1.",
        "columns that are not used: 'Colour'",
        "row 3 ('Measurements') has neither an address nor a type",
        "row 5 ('Reserved') is a placeholder",
        "row 6 ('Name') repeats the header",
        "row 7 ('# checked in May') is a comment",
        "row 8 ('Reset') is write-only",
        "row 9 ('Clock') has the type 'datetime'",
        "row 11 ('Overlap') shares a register with row 10",
        "Rows that name no table are holding registers",
        "Long numbers have their high word first",
    ):
        assert told in result.stderr
    assert "# Clock has the type 'datetime'" in result.stdout
    left_out = edge_json("profiles", "import", path, "--skip-bad-rows")["left_out"]
    assert [each["row"] for each in left_out] == [3, 5, 6, 7, 8, 9]


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    path = write_list(tmp_path, "Name,Address,Type,Unit\nE\u0301nergie,0,u16,Watts.")
    assert list(imported(path)["points"]) == ["énergie"]
    assert imported(path, "--point", "p_kw=Énergie")["points"]["p_kw"]["scale"] == 0.001


def test_text_stays_text(tmp_path):
    name, unit = 'x\n[controls.p_kw]\x1b[2J ""', '""\\ \x9b\u202e'
    path = write_list(
        tmp_path, f'Name,Address,Type,Unit\n"{name}",0,u16,"{unit}"\n\x1b[2J\n电压,1,u16', "a\n'.csv"
    )
    profile, result = imported(path), edge("profiles", "import", path)
    assert profile.keys() == {"name", "sources", "points"}
    assert list(profile["points"]) == ["x_controls_p_kw_2j", "电压"]
    assert profile["points"]["x_controls_p_kw_2j"]["unit"] == '"\\ \x9b\u202e'
    assert all(line.isprintable() for line in result.output.split("\n"))
