"""Does a journal hold together, and is it the one that the gateway signed? One pass, a record at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge.audit.source import Broken, Record, Source, record_of
from edge.protocol.chain import GENESIS, Checkpoint, link, open_checkpoint
from edge.protocol.refusals import Reason, Refusal

_OWN = "its own checkpoint"
_ONLY_EVER_SIGNED = {"keys", "trimmed", "unsealed"}  # kinds that no version before checkpoints wrote


@dataclass
class Verification:
    """After a fault, the figures are those of the records before it."""

    records: int = 0
    head: bytes = GENESIS
    fault: str | None = None
    signed: bool = False
    site: str | None = None
    journal: bytes | None = None
    last_seq: int = 0
    trimmed_through_seq: int = 0
    migrated_through_seq: int = 0
    checkpoints: list[dict[str, object]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(source: Source, key: bytes | None, kept: Mapping[str, bytes]) -> Verification:
    """`kept` has sealed checkpoints by name. With a key, a signature is required: it could be stripped."""
    walk = _Walk(source)
    try:
        walk.run(key, kept)
    except Broken as fault:
        walk.result.fault = str(fault)
    return walk.result


def _span(first_seq: int, last_seq: int) -> str:
    return f"record {first_seq} is" if first_seq == last_seq else f"records {first_seq} to {last_seq} are"


class _Walk:
    def __init__(self, source: Source) -> None:
        self._source, self._seal = source, source.seal
        base_seq = self._seal.base_seq
        head = self._seal.base_hash if base_seq else GENESIS
        self.result = Verification(head=head, last_seq=base_seq, trimmed_through_seq=base_seq)
        self._heads: dict[int, bytes | None] = {}  # at each record that a checkpoint names
        self._is_base_recorded = base_seq == 0
        self._was_signed = False
        self._lapse: str | None = None

    def run(self, key: bytes | None, kept: Mapping[str, bytes]) -> None:
        result = self.result
        own = self._open(_OWN, self._seal.checkpoint, key) if key and self._seal.checkpoint else None
        if own:
            result.site, result.journal = own.site, own.journal
        elif key:
            raise Broken("it has no checkpoint, so nothing shows that the gateway wrote it")
        others = {name: self._open(f"the checkpoint in {name}", sealed, key) for name, sealed in kept.items()}
        self._heads = {each.last_seq: None for each in (own, *others.values()) if each}
        self._follow_chain()
        if own:
            self._check_own(own)
        else:
            self._check_unsigned()
        if not self._is_base_recorded:
            raise Broken(
                f"{_span(1, self._seal.base_seq)} missing, and the gateway did not record trimming so"
            )
        if self._seal.base_seq:
            result.notes.append(f"The gateway trimmed away records 1 to {self._seal.base_seq}, and says so.")
        for name, checkpoint in others.items():
            self._check_kept(name, checkpoint)
        # Last, as it stays for good and must not hide a newer fault.
        if self._lapse:
            raise Broken(self._lapse)
        result.signed = own is not None

    def _open(self, name: str, sealed: bytes, key: bytes | None) -> Checkpoint:
        try:
            checkpoint = open_checkpoint(sealed, key or b"")
        except Refusal as refusal:
            if refusal.reason is Reason.UNKNOWN_KEY:
                raise Broken(f"{name} is signed by another key than the one given for the gateway") from None
            raise Broken(f"{name} has been changed, or is no checkpoint") from None
        if checkpoint.journal != self._seal.journal:
            ids = f"{checkpoint.journal.hex()}, not {self._seal.journal.hex()}"
            raise Broken(f"{name} is of another journal ({ids})")
        return checkpoint

    def _follow_chain(self) -> None:
        result = self.result
        self._note_head()
        for row in self._source.rows():
            seq = result.last_seq + 1
            if row.seq > seq:
                raise Broken(f"{_span(seq, row.seq - 1)} missing, or out of order")
            if row.seq < seq:
                raise Broken(f"record {row.seq} is repeated, or out of order")
            if link(result.head, row.record) != row.hash or (record := record_of(row))["seq"] != seq:
                raise Broken(f"record {seq} has been changed or moved")
            result.records, result.last_seq, result.head = result.records + 1, seq, row.hash
            self._note_head()
            if record["kind"] in _ONLY_EVER_SIGNED:
                self._note_sealing(record)

    def _note_head(self) -> None:
        if self.result.last_seq in self._heads:
            self._heads[self.result.last_seq] = self.result.head

    def _note_sealing(self, record: Record) -> None:
        through_seq, seal = record.get("through_seq"), self._seal
        if record["kind"] == "trimmed":
            self._is_base_recorded |= (through_seq, record.get("hash")) == (
                seal.base_seq,
                seal.base_hash.hex(),
            )
        elif record["kind"] == "unsealed":
            # Emptying the checkpoint makes any store look migrated, but not one that shows it was signed.
            if record.get("cause") == "migrated" and not self._was_signed:
                self.result.migrated_through_seq = record["seq"] - 1
                self.result.notes.append(
                    f"Records up to {through_seq} date from before checkpoints, and were first signed with "
                    f"record {record['seq']}: a change made before then would not show."
                )
            else:
                self._lapse = (
                    f"the records up to {through_seq} had no valid checkpoint when the gateway went on "
                    f"with record {record['seq']}, so they may have been changed"
                )
        self._was_signed = True

    def _check_own(self, checkpoint: Checkpoint) -> None:
        last_seq = self.result.last_seq
        if checkpoint.last_seq > last_seq:
            raise Broken(f"{_span(last_seq + 1, checkpoint.last_seq)} missing from the end")
        if checkpoint.last_seq < last_seq:
            raise Broken(
                f"{_span(checkpoint.last_seq + 1, last_seq)} after the checkpoint, and so not signed"
            )
        if checkpoint.head != self.result.head:
            raise Broken("its hashes are not those that the gateway signed: they have been recomputed")

    def _check_unsigned(self) -> None:
        last_seq, counted_seq = self.result.last_seq, self._source.counted_seq
        if self._was_signed or (last_seq and self._seal.checkpoint is None):
            raise Broken("its checkpoint has been removed")
        if counted_seq > last_seq:
            raise Broken(f"{_span(last_seq + 1, counted_seq)} missing from the end")
        self.result.notes.append(
            "It is unsigned: anyone who can write the file could have made it. `edge run` signs it."
        )

    def _check_kept(self, name: str, checkpoint: Checkpoint) -> None:
        result, seq = self.result, checkpoint.last_seq
        if seq > result.last_seq:
            raise Broken(
                f"{_span(result.last_seq + 1, seq)} missing from the end, by the checkpoint in {name}: "
                "it has been cut, or this is an older copy"
            )
        if is_trimmed := seq < self._seal.base_seq:
            words = "is older than what was trimmed, so it proves nothing here; give a later one"
        elif self._heads[seq] == checkpoint.head:
            words = "agrees"
        else:
            raise Broken(f"it has forked: the checkpoint in {name} signs another history up to record {seq}")
        result.checkpoints.append(
            {"file": name, "last_seq": seq, "result": "trimmed" if is_trimmed else "agrees"}
        )
        result.notes.append(f"The checkpoint in {name}, of record {seq}, {words}.")
