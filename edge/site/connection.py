"""The `[mqtt]` and `[trust]` tables: how orders arrive, and whose count."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from edge.protocol.messages import MAX_SIGNATURES
from edge.protocol.upkeep import MAX_KEY_ID_CHARS, Role
from edge.site.section import Address, Contradiction, ExistingFile, Positive, Section, address_parser

BrokerAddress = Annotated[Address, address_parser(mqtts=8883, mqtt=1883)]
_TLS_FILES = ("ca_file", "cert_file", "key_file")


class Mqtt(Section):
    url: BrokerAddress
    ca_file: ExistingFile | None = None
    cert_file: ExistingFile | None = None
    key_file: ExistingFile | None = None
    allow_plaintext: bool = False

    @property
    def uses_tls(self) -> bool:
        return self.url.scheme == "mqtts"

    @property
    def tls_files(self) -> list[Path]:
        """The authority, the certificate and the key; or none."""
        return [path for path in (self.ca_file, self.cert_file, self.key_file) if path]

    @model_validator(mode="after")
    def _private_unless_asked(self) -> Self:
        for key in _TLS_FILES:
            if self.uses_tls and getattr(self, key) is None:
                raise Contradiction(key, "is missing; mqtts:// needs it for mutual TLS, so add it")
            if not self.uses_tls and getattr(self, key) is not None:
                raise Contradiction(key, "would go unused on mqtt://; make the url mqtts://, or remove it")
        if not (self.uses_tls or self.allow_plaintext or _is_loopback(self.url.host)):
            mend = "use mqtts://, or add allow_plaintext = true"
            raise Contradiction("url", f"is plain MQTT to another host; {mend}")
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _public_key(text: Any) -> bytes:
    try:
        if len(key := bytes.fromhex(text)) == 32:
            return key
    except (TypeError, ValueError):
        pass
    raise ValueError("is not an Ed25519 public key; give its 64 hexadecimal digits, in quotes")


class TrustedKey(Section):
    id: Annotated[str, Field(min_length=1, max_length=MAX_KEY_ID_CHARS)]
    role: Role
    public_key: Annotated[bytes, BeforeValidator(_public_key)]


class Trust(Section):
    max_permit_s: Annotated[Positive, Field(le=1e9)] = 900.0
    max_hold_s: Annotated[Positive, Field(le=1e9)] = 86_400.0
    approvals_needed: Annotated[int, Field(ge=1, le=MAX_SIGNATURES)] = 1
    switching_approvals_needed: Annotated[int, Field(ge=1, le=MAX_SIGNATURES)] = 0
    root_threshold: Annotated[int, Field(ge=1, le=MAX_SIGNATURES)] = 1
    version: Annotated[int, Field(ge=0)] = 0
    keys: list[TrustedKey]

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.max_hold_s < self.max_permit_s:
            raise Contradiction("max_hold_s", f"is below max_permit_s ({self.max_permit_s:g}); raise it")
        for index, key in enumerate(self.keys):
            if any(key.public_key == other.public_key for other in self.keys[:index]):
                raise Contradiction(f"keys[{index}].public_key", "is listed twice; give each id its own key")
            if any(key.id == other.id and key.role != other.role for other in self.keys[:index]):
                raise Contradiction(f"keys[{index}].id", "has two roles; give each role its own id")
        for role in ("permit", "approver"):
            if not self._count(role):
                raise Contradiction("keys", f'has no key with role = "{role}", so no plan could run; add one')
        self.switching_approvals_needed = self.switching_approvals_needed or self.approvals_needed
        if self.switching_approvals_needed < self.approvals_needed:
            complaint = f"is below approvals_needed ({self.approvals_needed}); raise it, or remove it"
            raise Contradiction("switching_approvals_needed", complaint)
        for name in ("approvals_needed", "switching_approvals_needed", "root_threshold"):
            role = "root" if name == "root_threshold" else "approver"
            if getattr(self, name) > max(self._count(role), 1):
                raise Contradiction(name, f"exceeds the ids with the role {role}; add keys, or lower it")
        return self

    def _count(self, role: str) -> int:
        return len({key.id for key in self.keys if key.role == role})
