"""The versions of what plans are made and approved on: policy, ledger, data and the site file."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from edge.plane.settings import check_name
from edge.plane.states import OPEN
from edge.plane.storage.books import Desk
from edge.plane.storage.schema import evidence, proposals
from edge.protocol.messages import EvidenceVersions, Lineage

POLICY, LEDGER, SITE = "policy_pack", "ledger", "site"
_FLEET = ""
_OF_A_SITE = (
    select(evidence.c.name, evidence.c.version)
    .where((evidence.c.site == _FLEET) | (evidence.c.site == bindparam("site")))
    .order_by(evidence.c.site)
)


def present_versions(desk: Desk) -> dict[str, str]:
    """A site's own version stands before the fleet's. One that was never set is empty."""
    rows = desk.db.execute(_OF_A_SITE, {"site": desk.site_id})
    return {POLICY: "", LEDGER: ""} | {row.name: row.version for row in rows} | {SITE: desk.site_version}


def set_version(db: Connection, site: str | None, name: str, version: str) -> None:
    check_name(name, "The name of evidence")
    check_name(version, "A version")
    if name == SITE or "@" in name:
        raise ValueError(f"The name of evidence has no @, and {SITE!r} is kept for the site file.")
    key = {"site": site or _FLEET, "name": name}
    db.execute(evidence.delete().filter_by(**key))
    db.execute(evidence.insert(), key | {"version": version})
    recheck(db, site)


def recheck(db: Connection, site: str | None) -> None:
    waking = proposals.update().where(proposals.c.state.in_(OPEN)).values(due_at_ms=0)
    db.execute(waking if site is None else waking.filter_by(site=site))


def cited_versions(lineage: Lineage) -> dict[str, str]:
    """A data reference is `name@version`."""
    cited = dict(ref.partition("@")[::2] for ref in lineage.data_refs)
    return cited | ({LEDGER: str(lineage.ledger_version)} if lineage.ledger_version else {})


def as_refs(versions: Mapping[str, str]) -> list[str]:
    return [f"{name}@{version}" for name, version in versions.items() if name not in (POLICY, LEDGER)]


def on_the_wire(versions: Mapping[str, str]) -> EvidenceVersions:
    return EvidenceVersions(
        policy_pack=versions[POLICY], ledger_version=versions[LEDGER], data_snapshot_refs=as_refs(versions)
    )
