"""The marks that tell the build which functions to compile."""

import pytest

from edge.control import kernel


@pytest.mark.parametrize(("mark", "inlined"), [(kernel.kernel, []), (kernel.inlined_kernel, [abs])])
def test_a_mark_notes_the_function_and_leaves_it_as_it_is(monkeypatch, mark, inlined):
    monkeypatch.setattr(kernel, "FUNCTIONS", [])
    monkeypatch.setattr(kernel, "INLINED", [])
    assert (mark(abs), kernel.FUNCTIONS, kernel.INLINED) == (abs, [abs], inlined)
