import pytest

from edge.console.hosts import is_ours

LISTED = ["Gateway.example", "proxy.example:8443", "2001:db8::9"]


@pytest.mark.parametrize(
    "header",
    [
        "localhost",
        "LOCALHOST.:1",
        "127.0.0.2:8480",
        "[::1]:8480",
        "192.0.2.7:80",
        "gateway.example",
        "proxy.example",
        "[2001:DB8:0::9]",
    ],
)
@pytest.mark.parametrize("arrived_on", ["192.0.2.7", "::ffff:192.0.2.7"])
def test_our_own_names_are_allowed(header, arrived_on):
    assert is_ours(header, arrived_on, LISTED)


@pytest.mark.parametrize(
    "header",
    [
        "",
        "elsewhere.example",
        "192.0.2.8",
        "0.0.0.0",
        "localhost.elsewhere.example",
        "127.0.0.1.elsewhere.example",
        "x.gateway.example",
        "elsewhere.example@localhost",
        "localhost:80@elsewhere.example",
        "localhost, elsewhere.example",
        "[::1",
    ],
)
def test_any_other_is_refused(header):
    assert not is_ours(header, "192.0.2.7", LISTED)
