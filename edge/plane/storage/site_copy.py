"""A site file with all that it names, as one text that any worker can load."""

import json
from pathlib import Path
from typing import NamedTuple

from edge.protocol.codec import digest
from edge.site.reading import parse_toml, validate
from edge.site.site import Site, site_file
from edge.site.sources import Sources, load_again, load_noting_sources, sources_of


class SiteCopy(NamedTuple):
    id: str
    version: str  # the same wherever the files lie
    file_digest: str  # as the gateway records it at a start
    sources: str


def copy_site(path: Path) -> SiteCopy:
    """Raises BadFile."""
    path = site_file(path).absolute()
    site = load_noting_sources(path, lambda: _load(path))
    sources = sources_of(site)
    texts = sorted(answer for subject, answer in sources.answers.items() if subject.startswith("text of"))
    version = digest(json.dumps(texts).encode()).hex()[:16]
    return SiteCopy(site.id, version, digest(path.read_bytes()).hex(), json.dumps(sources))


def site_from(sources: str) -> Site:
    return load_again(Sources(*json.loads(sources)), _load)


def _load(path: Path) -> Site:
    """Without `[mqtt]`, which names the gateway's private key: that must not be copied to a plane."""
    return validate(Site, parse_toml(path) | {"mqtt": {"url": "mqtt://localhost"}}, path)
