"""What may be tagged, for the daemon and for the command that finds none running."""

from collections.abc import Collection

from edge.site.reading import suggestion
from edge.site.site import Site


def cannot_tag(device: str, site: Site) -> str | None:
    if device in site.switchgear:
        return None
    if device in site.devices:
        mend = "tag its breaker, or use `edge stop`"
        return f'"{device}" is {site.devices[device].a_kind}, not switchgear; {mend}.'
    mend = suggestion(device, site.switchgear) if site.switchgear else "the site has none"
    return f'"{device}" is not switchgear of this site; {mend}.'


def cannot_untag(device: str, tagged: Collection[str]) -> str | None:
    if device in tagged:
        return None
    return f'"{device}" has no tag; {suggestion(device, tagged) if tagged else "nor has anything else"}.'
