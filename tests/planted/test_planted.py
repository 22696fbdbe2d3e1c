"""The quick part. `make planted` tries every fault."""

import ast

import pytest

from tests.planted.faults import FAULTS, ROOT, changed_source
from tests.planted.search import first_failure

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.mark.parametrize("name", BY_NAME)
def test_each_fault_still_changes_the_code(name):
    fault = BY_NAME[name]
    assert ast.dump(ast.parse(changed_source(fault))) != ast.dump(ast.parse((ROOT / fault.path).read_text()))


@pytest.mark.parametrize(
    ("name", "check"), [("accept-bad-signature", "authority"), ("lose-record", "records")]
)
def test_it_is_caught(name, check):
    fault = BY_NAME[name]
    assert not fault.recompiles
    assert first_failure(fault, [fault.seed])["check"] == check
