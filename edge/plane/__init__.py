"""The central side's library: make keys; build, approve, permit, send and revoke a plan."""

from edge.plane.keys import Key
from edge.plane.link import Link
from edge.plane.orders import Step, approve, grant_envelope, permit, propose, revoke
from edge.protocol.messages import Halt, Limit, Receipt

__all__ = [
    "Halt",
    "Key",
    "Limit",
    "Link",
    "Receipt",
    "Step",
    "approve",
    "grant_envelope",
    "permit",
    "propose",
    "revoke",
]
