from pathlib import Path
from typing import Any

import click

from edge.audit.evidence import Evidence, Part, examine
from edge.audit.history import History, find, history_of
from edge.audit.source import Record
from edge.audit.verification import Verification
from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.cli.journal_source import fail_if_broken, key_option, open_source, source_argument
from edge.cli.journal_story import grounds, story
from edge.cli.journal_text import EVIDENCE

_KINDS = ("write", "writes", "step", "step_done", "verdict")


@click.command()
@source_argument
@click.argument("seq", type=click.IntRange(1))
@key_option
@json_option
def trace(path: Path, seq: int, key: str | None, as_json: bool) -> None:
    """Show who allowed the write, step or verdict in record SEQ, and verify their signatures again."""
    with open_source(path) as opened:
        chain = opened.verify(key, {})
        subject = _checked(find(opened.source, seq), seq, chain)
        try:
            history, evidence = history_of(opened.source, subject), Evidence()
            if "permit_digest" in subject:
                evidence = examine(subject, history.admitted, chain.trimmed_through_seq > 0)
            elif subject["kind"].startswith("step") or subject.get("mode") in ("PLAN", "HOLD"):
                evidence.faults.append("it needs a plan, and names none")
            lines = list(story(subject, history, evidence))
        except (KeyError, TypeError, ValueError, AttributeError):  # forged records may have any shape
            fail_if_broken(chain)
            raise click.ClickException(
                f"Record {seq}, or its evidence, is not as a gateway writes it."
            ) from None
    if as_json:
        echo_json(_as_fields(subject, history, evidence, chain))
    else:
        for line in (*lines, "", *_conclusion(subject, evidence, chain)):
            click.echo(inert(line))
    fail_if_broken(chain)
    if evidence.faults:
        raise click.ClickException(inert(f"The evidence does not hold: {'; '.join(evidence.faults)}."))


def _checked(subject: Record | None, seq: int, chain: Verification) -> Record:
    if subject and subject["kind"] in _KINDS:
        return subject
    fail_if_broken(chain)
    if subject:
        kinds = ", ".join(_KINDS)
        raise BadInput(inert(f"Record {seq} is of the kind {subject['kind']}; choose one of these: {kinds}."))
    if seq <= chain.trimmed_through_seq:
        raise BadInput(
            f"Records up to {chain.trimmed_through_seq} have been trimmed; trace {seq} in an earlier export."
        )
    raise BadInput(f"There is no record {seq}; the last is {chain.last_seq}.")


def _conclusion(subject: Record, evidence: Evidence, chain: Verification) -> list[str]:
    lines = [*chain.notes, *(f"Missing: {clause}." for clause in evidence.missing)]
    if chain.fault or evidence.faults:
        return lines
    if evidence.missing:
        return [*lines, "The chain holds, but the proof is not complete."]
    return [
        *lines,
        "The chain holds" + ", and so does every signature and digest" * ("permit_digest" in subject) + ".",
    ]


def _as_fields(
    subject: Record, history: History, evidence: Evidence, chain: Verification
) -> dict[str, object]:
    admitted = history.admitted
    return {
        "ok": not (chain.fault or evidence.faults),
        "complete": chain.signed and not evidence.missing,
        "chain_fault": chain.fault,
        "faults": evidence.faults,
        "missing": evidence.missing,
        "notes": chain.notes,
        "record": subject,
        "grounds": grounds(subject),
        "admission": admitted and _unquoted(admitted.admission),
        "keys": admitted and admitted.keys and _unquoted(admitted.keys),
        "ended": admitted and admitted.ended,
        "permit": _part_fields(evidence.permit),
        "grant": _part_fields(evidence.grant),
        "proposal": evidence.proposal and _plain(evidence.proposal.model_dump(exclude_none=True)),
        "context": [_unquoted(record) for record in history.context],
        "captures": history.captures,
    }


def _unquoted(record: Record) -> Record:
    return {name: value for name, value in record.items() if name not in EVIDENCE}


def _part_fields(part: Part[Any] | None) -> dict[str, object] | None:
    if part is None:
        return None
    signers = [{"id": name, "public_key": key} for key, name in part.signers.items()]
    body = _plain(part.body.model_dump(exclude_none=True))
    return {"type": part.body.NAME, "seq": part.seq, "signers": signers, "body": body}


def _plain(value: object) -> object:
    """A sender's free fields may hold what JSON cannot, such as NaN or a MessagePack timestamp."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    is_number = isinstance(value, int | float) and value - value == 0
    return value if is_number or isinstance(value, str | bytes | None) else repr(value)
