"""What root keys sign. Each function returns bytes, which `countersign` lets further keys sign elsewhere."""

from collections.abc import Iterable, Mapping, Sequence

from edge.plane.keys import Key, cosign, sign_body
from edge.plane.orders import or_now
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Signed
from edge.protocol.signing import wire_type
from edge.protocol.upkeep import ROOT_UPDATES, Curves, Keys, ListedKey, Role, TimeReset


def replace_keys(
    site: str,
    keys: Iterable[tuple[str, Role, str]],
    *roots: Key,
    version: int,
    root_threshold: int = 1,
    lower_cutoff: bool = False,
    now_ms: int | None = None,
) -> bytes:
    """The whole set, each key as its id, role and `public_hex`. Both the old roots and the new must sign."""
    update = Keys(
        site=site,
        issued_at_ms=or_now(now_ms),
        version=version,
        keys=[ListedKey(id=id_, role=role, public_key=bytes.fromhex(text)) for id_, role, text in keys],
        root_threshold=root_threshold,
        lower_cutoff=lower_cutoff or None,
    )
    return encode(sign_body(update, *roots))


def replace_curves(
    site: str,
    curves: Mapping[str, Sequence[Sequence[float]]],
    *roots: Key,
    version: int,
    now_ms: int | None = None,
) -> bytes:
    """Safe curves by device, as in a site file. A device that is left out goes back to the site file's."""
    listed = {name: [list(point) for point in curve] for name, curve in curves.items()}
    return encode(
        sign_body(Curves(site=site, issued_at_ms=or_now(now_ms), version=version, curves=listed), *roots)
    )


def reset_time(
    site: str, *roots: Key, version: int, system_clock_is_wrong: bool = False, now_ms: int | None = None
) -> bytes:
    """Undoes a jump of the gateway's clock into the future, and drops every permit that it holds."""
    reset = TimeReset(
        site=site,
        issued_at_ms=or_now(now_ms),
        version=version,
        system_clock_is_wrong=system_clock_is_wrong or None,
    )
    return encode(sign_body(reset, *roots))


def countersign(update: bytes, *roots: Key) -> bytes:
    name_of_update(update)  # refuses anything else
    return cosign(update, *roots)


def name_of_update(update: bytes) -> str:
    names = {wire_type(name): name for name in ROOT_UPDATES}
    if (type_ := decode(Signed, update).type) not in names:
        raise ValueError(f"It is not an update for root keys to sign, but {type_!r}.")
    return names[type_]
