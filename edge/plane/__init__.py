"""The central side's library. The names listed here are public, and its modules are not.

`Plane` runs the whole chain from proposal to permit. The functions build messages, and `Link` sends them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge.plane.backlog import Batch
from edge.plane.errors import NotAllowed, PlaneError, Unavailable, Unknown
from edge.plane.keys import Key, cosign
from edge.plane.link import Link
from edge.plane.models import offer_model
from edge.plane.orders import Step, Strategy, approve, grant_envelope, permit, propose, revoke
from edge.plane.states import State
from edge.plane.upkeep import countersign, replace_curves, replace_keys, reset_time
from edge.protocol.messages import Halt, Limit, Receipt
from edge.site.reading import BadFile

if TYPE_CHECKING:
    from edge.plane.request import ApprovalRequest
    from edge.plane.service import Plane
    from edge.plane.storage.calls import Call
    from edge.plane.storage.notices import Notice
    from edge.plane.views import Delivery, Dossier, EnvelopeView, Listing, SiteView, Transition

__all__ = [
    "ApprovalRequest",
    "BadFile",
    "Batch",
    "Call",
    "Delivery",
    "Dossier",
    "EnvelopeView",
    "Halt",
    "Key",
    "Limit",
    "Link",
    "Listing",
    "NotAllowed",
    "Notice",
    "Plane",
    "PlaneError",
    "Receipt",
    "SiteView",
    "State",
    "Step",
    "Strategy",
    "Transition",
    "Unavailable",
    "Unknown",
    "approve",
    "cosign",
    "countersign",
    "grant_envelope",
    "offer_model",
    "permit",
    "propose",
    "replace_curves",
    "replace_keys",
    "reset_time",
    "revoke",
]

# These need the `plane` extra, which a gateway goes without.
_MODULES = {
    "Plane": "service",
    "ApprovalRequest": "request",
    "Call": "storage.calls",
    "Notice": "storage.notices",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'views')}"), name)
