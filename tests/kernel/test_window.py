import random

import pytest

from edge.control.window import Window, add_to_window, reset_window, shift_window
from tests.kernel.rows import row


@pytest.mark.parametrize("seed", range(4))
def test_a_value_is_remembered_for_the_span_and_forgotten_within_a_quarter_more(seed):
    chance, window, now_s = random.Random(seed), row(Window, span_s=4), 100.0
    reset_window(window, -50, 50, now_s)
    history = [(now_s, -50, 50)]
    for _ in range(150):
        now_s += chance.choice([0.25] * 8 + [0.5, 1, 1, 2, 3.75, 4, 5, 9])
        history.append((now_s, -chance.randrange(50), chance.randrange(50)))
        add_to_window(window, *history[-1][1:], now_s)
        sure = [entry for entry in history if now_s - entry[0] <= 4]
        maybe = [entry for entry in history if now_s - entry[0] < 5]
        assert min(low for _, low, _ in maybe) <= window.low <= min(low for _, low, _ in sure)
        assert max(high for *_, high in sure) <= window.high <= max(high for *_, high in maybe)


def test_what_it_was_reset_to_is_forgotten_in_the_same_time():
    window = row(Window, span_s=0.5)
    reset_window(window, -9, 9, 0)
    for now_s, high in ((0.25, 9), (0.5, 9), (0.625, 0)):
        add_to_window(window, 0, 0, now_s)
        assert window.high == high


def test_a_reset_forgets_everything():
    window = row(Window, span_s=4)
    add_to_window(window, -9, 9, 0)
    reset_window(window, 1, 2, 0)
    assert (window.low, window.high) == (1, 2)
    add_to_window(window, 2, 2, 1.5)
    assert (window.low, window.high) == (1, 2)


def test_a_gap_of_any_length_takes_bounded_time():
    window = row(Window, span_s=4)
    add_to_window(window, 1, 2, 1e15)
    assert (window.low, window.high) == (1, 2)


def test_a_window_with_no_span_holds_only_the_last_value():
    window = row(Window, span_s=0)
    reset_window(window, -9, 9, 5)
    add_to_window(window, 1, 2, 5)
    assert (window.low, window.high) == (1, 2)


def test_a_shift_moves_all_that_is_remembered():
    window = row(Window, span_s=4)
    reset_window(window, 1, 9, 0)
    shift_window(window, 20)
    assert (window.low, window.high) == (21, 29)
    add_to_window(window, 25, 25, 2)
    assert (window.low, window.high) == (21, 29)
