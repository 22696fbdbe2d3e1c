import re

from tests.operating.support import edge, edge_json
from tests.site.support import write_feeder

THE_TAG = r"the tag of \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"


def test_a_tag_that_is_replaced_or_lifted_is_printed(tmp_path):
    site = write_feeder(tmp_path)
    assert edge("tag", site, "q1", "--reason", "Li").stdout.startswith("Tagged")
    assert re.match(f"Replaced {THE_TAG}: Li\nTagged", edge("tag", site, "q1", "--reason", "Bo").stdout)
    assert re.fullmatch(f"Lifted {THE_TAG}: Bo\nNo daemon is running.\n", edge("untag", site, "q1").stdout)


def test_it_is_in_the_json_too(tmp_path):
    site = write_feeder(tmp_path)
    assert edge_json("tag", site, "q1", "--reason", "Li")["replaced"] is None
    replaced = edge_json("tag", site, "q1", "--reason", "Bo")["replaced"]
    lifted = edge_json("untag", site, "q1")["lifted"]
    assert (replaced["reason"], lifted["reason"]) == ("Li", "Bo")
    assert 0 < replaced["at_ms"] <= lifted["at_ms"]
