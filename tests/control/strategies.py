"""Random sites, for the property tests."""

from hypothesis import Phase, settings
from hypothesis import strategies as st

# Shrinking a case that simulates a whole site takes minutes.
simulated = settings(settings.default, phases=[Phase.generate])

ratings_kw = st.sampled_from([5, 50, 100, 333, 10_000])
shares = st.integers(0, 1000).map(lambda number: number / 1000)


def between(low, high):
    return shares.map(lambda share: low + share * (high - low))


@st.composite
def nested_groups(draw, sizes_kw, least_import_kw=None):
    """Returns the site file's groups, and the devices in each, for devices of these sizes."""
    groups, devices_in = {}, {name: [name] for name in sizes_kw}
    loose = list(sizes_kw)
    for number in range(draw(st.integers(0, 4))):
        members = draw(st.lists(st.sampled_from(loose), min_size=1, max_size=4, unique=True))
        name = f"group{number}"
        inside = devices_in[name] = [device for member in members for device in devices_in[member]]
        loose = [other for other in loose if other not in members] + [name]
        size_kw = sum(sizes_kw[device] for device in inside)
        floor_kw = sum((least_import_kw or {}).get(device, 0) for device in inside)
        groups[name] = {
            "members": members,
            "max_export_kw": draw(between(0, 0.7 * size_kw)),
            "max_import_kw": floor_kw + draw(between(0, 0.7 * size_kw)),
        }
    return groups, {name: devices_in[name] for name in groups}
