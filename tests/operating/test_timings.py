from edge.daemon.timings import Timings


def test_timings_are_percentiles_of_the_latest_samples():
    timings = Timings(capacity=2000)
    assert timings.summary() == {"p50": None, "p99": None, "p99_9": None, "max": None}
    for duration in (5000, *range(1, 2001)):
        timings.add(duration)
    assert timings.summary() == {"p50": 1000, "p99": 1980, "p99_9": 1998, "max": 2000}
