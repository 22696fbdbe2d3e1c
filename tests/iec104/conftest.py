import pytest

pytest.register_assert_rewrite("tests.iec104.script", "tests.switching.live", "tests.wire.sender")
