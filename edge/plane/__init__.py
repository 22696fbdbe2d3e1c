"""The central side's library: make keys; build, approve, permit, send and revoke a plan; keep a gateway."""

from edge.plane.backlog import Batch
from edge.plane.keys import Key
from edge.plane.link import Link
from edge.plane.orders import Step, approve, grant_envelope, permit, propose, revoke
from edge.plane.upkeep import countersign, replace_curves, replace_keys, reset_time
from edge.protocol.messages import Halt, Limit, Receipt

__all__ = [
    "Batch",
    "Halt",
    "Key",
    "Limit",
    "Link",
    "Receipt",
    "Step",
    "approve",
    "countersign",
    "grant_envelope",
    "permit",
    "propose",
    "replace_curves",
    "replace_keys",
    "reset_time",
    "revoke",
]
