import pytest

from edge.console.hosts import is_ours
from edge.site.console import Console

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


@pytest.mark.parametrize(
    "typed", ["depot.example", " Depot.Example ", "https://depot.example/", "http://depot.example:81"]
)
def test_a_listed_name_may_be_pasted_from_a_browser(typed):
    assert is_ours("depot.example", "192.0.2.7", Console(hosts=[typed]).hosts)


def test_addresses_may_be_listed():
    assert len(Console(hosts=[*LISTED, "[2001:db8::9]:80", "192.0.2.9"]).hosts) == 5


@pytest.mark.parametrize(
    "typed", ["*.lan", "", "a.example, b.example", "depot.example/page", "müller.example", 7]
)
def test_a_name_that_could_never_match_is_a_mistake(typed):
    with pytest.raises(ValueError, match="one whole name"):
        Console(hosts=[typed])
