"""A renewal that crosses its plan's ending. The kills meet these by chance; here they are made to happen."""

import asyncio

import pytest

from edge.protocol.refusals import Refusal
from hil.site_file import Signers, wire_up, write_site
from tests.endurance import evidence
from tests.endurance.offline import Offline
from tests.wire.depot import SITE
from tests.wire.messages import After, Draft


async def revoked_on_the_way(gateway, draft, renewing):
    await gateway.parts.holdings.revoke(draft.revocation())
    with pytest.raises(Refusal, match="revoked"):
        await renewing


async def ended_on_the_way(gateway, _draft, renewing):
    gateway.cycle(60_000)
    await renewing


async def renewed_after_its_end(gateway, draft, renewing):
    await renewing
    gateway.cycle(60_000)
    await gateway.parts.holdings.admit(draft.reissued(2).order())


_BRIEF_PERMIT = {"permit.expires_at_ms": After(30_000), "permit.hold_until_ms": After(30_000)}


@pytest.mark.parametrize(
    ("cross", "first_permit", "cause"),
    [
        (revoked_on_the_way, {}, "revoked"),
        (ended_on_the_way, {}, None),
        (ended_on_the_way, _BRIEF_PERMIT, None),
        (renewed_after_its_end, {}, None),
    ],
    ids=["revoked", "finished", "lapsed", "renewed after its end"],
)
def test_the_proposal_has_one_report(tmp_path, random, cross, first_permit, cause):
    unused_ports = {name: port for port, name in enumerate(SITE["devices"], 1)}
    write_site(tmp_path / "site.toml", wire_up(SITE, Signers(), "mqtt://127.0.0.1", unused_ports))
    gateway = Offline(tmp_path, 1, random)
    draft = Draft(gateway.now_ms).changed({"proposal.payload.step_ms": 45_000 if first_permit else 20_000})

    async def run():
        with gateway.running() as parts:
            await parts.holdings.admit(draft.changed(first_permit).order())
            gateway.cycle(1000)
            renewing = asyncio.create_task(parts.holdings.admit(draft.reissued(1).order()))
            await asyncio.sleep(0)
            await cross(gateway, draft, renewing)
            gateway.cycle(60_000)
        with gateway.running():
            gateway.cycle(1000)

    asyncio.run(run())
    assert [report["cause"] for report in evidence.stored(gateway.site.state_dir).report.values()] == [cause]
