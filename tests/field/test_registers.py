import pytest

from edge.field.registers import decode, encode
from edge.site.profiles.points import Point, Register

LITTLE = {"word_order": "little"}


@pytest.mark.parametrize(
    ("kind", "keys", "words", "value"),
    [
        ("u16", {}, [0xFE0C], 65_036),
        ("i16", {}, [0xFE0C], -500),
        ("u16", {"scale": 0.1}, [15_000], 1500),
        ("u16", {"scale": 0.01}, [15_000], 150),
        ("u16", {"scale": 0.1}, [3], 0.3),
        ("i32", LITTLE, [177, 0], 177),
        ("i32", {}, [177, 0], 11_599_872),
        ("i32", {"scale": 0.001}, [0xFFFE, 0x7960], -100),
        ("i32", {"scale": -0.001}, [0x0000, 0x05DC], -1.5),
        ("u32", {}, [0x8000, 0x0000], 2_147_483_648),
        ("i64", {}, [0xFFFF, 0xFFFF, 0xFFFF, 0xFFFE], -2),
        ("u64", {}, [0, 1, 0, 2], 4_294_967_298),
        ("u64", LITTLE, [2, 0, 1, 0], 4_294_967_298),
        ("f32", {}, [0x3FC0, 0x0000], 1.5),
        ("f32", LITTLE, [0x0000, 0xC2F7], -123.5),
        # No value, by the usual marks
        ("i16", {}, [0x8000], None),
        ("u16", {}, [0xFFFF], None),
        ("i32", {"scale": -0.001}, [0x8000, 0x0000], None),
        ("i32", LITTLE, [0x0000, 0x8000], None),
        ("u64", {}, [0xFFFF] * 4, None),
        ("f32", {}, [0x7FC0, 0x0000], None),
        ("f32", {}, [0xFF80, 0x0000], None),
        ("i16", {}, [0xFFFF], -1),
        # No value, by the profile's own marks, given as a number or as bits
        ("i16", {"no_value": [-1]}, [0xFFFF], None),
        ("i16", {"no_value": [0xFFFF]}, [0xFFFF], None),
        ("i32", {"no_value": [0x7FFFFFFF], **LITTLE}, [0xFFFF, 0x7FFF], None),
        ("u16", {"no_value": []}, [0xFFFF], 65_535),
    ],
)
def test_decoding(kind, keys, words, value):
    assert decode(Point(address=0, type=kind, **keys), words) == value


def test_zero_under_a_negative_scale_has_no_sign():
    assert str(decode(Point(address=0, type="i16", scale=-1), [0])) == "0.0"


@pytest.mark.parametrize(
    ("kind", "keys", "value", "words"),
    [
        ("i16", {}, -500, [0xFE0C]),
        ("i32", {"scale": 0.001}, 100, [0x0001, 0x86A0]),
        ("i32", {"scale": 0.001, **LITTLE}, -100, [0x7960, 0xFFFE]),
        ("u16", {"scale": -0.1}, -40, [400]),
        ("i64", {}, -2, [0xFFFF, 0xFFFF, 0xFFFF, 0xFFFE]),
        ("f32", LITTLE, -123.5, [0x0000, 0xC2F7]),
        # Toward zero, but not for the error in a float: 0.3 / 0.1 is 2.9999999999999996
        ("i16", {}, 1.9, [1]),
        ("i16", {}, -1.9, [0xFFFF]),
        ("i16", {"scale": 0.1}, 0.3, [3]),
        # Never wrapping round
        ("i16", {}, 40_000, [0x7FFF]),
        ("u16", {}, -1, [0]),
    ],
)
def test_encoding(kind, keys, value, words):
    assert encode(Register(address=0, type=kind, **keys), value) == words


@pytest.mark.parametrize(("value", "word"), [(-10.1, 0xFFF5), (-10, 0xFFF6), (0, 0)])
def test_encoding_away_from_zero(value, word):
    assert encode(Register(address=0, type="i16"), value, away_from_zero=True) == [word]
