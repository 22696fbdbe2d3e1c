"""Orders and revocations with one flaw each. They would govern the site if they were taken."""

from dataclasses import replace
from random import Random

from hil.simulation.drafts import Drafts
from hil.simulation.messages import Fields, Message, Revocation, pack, sign
from hil.simulation.world import World

FLAWS = (
    "bad permit signature",
    "bad grant signature",
    "stranger's permit",
    "approver's permit",
    "plane's approval",
    "too few approvers",
    "self-approved",
    "another site's grant",
    "another proposal's grant",
    "changed proposal",
    "beyond its grant",
    "too long",
    "forged revocation",
)


def forge(flaw: str, world: World, drafts: Drafts, dice: Random) -> Message:
    keys, trust = world.setting.keys, world.setting.tables["trust"]
    if flaw == "forged revocation":
        revocation = Revocation(world.now_ms, flaw=flaw)
        return Message(
            "revocation", pack(_spoil(sign("revocation", revocation.fields, keys["plane"]), dice)), revocation
        )
    proposal = drafts.proposal("REALTIME", 200)
    if flaw == "self-approved":
        proposal = replace(proposal, agent="ann")
    approvers = {
        "plane's approval": ["plane"],
        "too few approvers": ["ann"] * 2 * (trust["approvals_needed"] - 1),
    }
    changes: Fields = {
        "another site's grant": {"site": "elsewhere"},
        "another proposal's grant": {"proposal_digest": dice.randbytes(32)},
    }
    grant = drafts.approval(proposal, approvers.get(flaw, ("ann", "bo")), **changes.get(flaw, {}))
    key = {"stranger's permit": keys["stranger"], "approver's permit": keys["ann"]}.get(flaw)
    permit = replace(drafts.permit(proposal, grant, key), flaw=flaw)
    if flaw == "beyond its grant":
        narrow = {name: {"min_kw": 1e6, "max_kw": 2e6} for name in grant.limits}
        permit = replace(permit, grant=drafts.approval(proposal, limits=narrow))
    elif flaw == "too long":
        until_ms = world.now_ms + round(1000 * trust["max_permit_s"]) + 1
        permit = replace(permit, expires_at_ms=until_ms, hold_until_ms=until_ms)
    elif flaw == "bad permit signature":
        _spoil(permit.signed, dice)
    elif flaw == "bad grant signature":
        _spoil(grant.signed, dice)
    elif flaw == "changed proposal":
        permit.proposal = replace(proposal, start_ms=proposal.start_ms - 1)
    return permit.order()


def _spoil(signed: Fields, dice: Random) -> Fields:
    for entry in signed["sigs"]:
        entry["sig"] = (int.from_bytes(entry["sig"]) ^ 1 << dice.randrange(512)).to_bytes(64)
    return signed
