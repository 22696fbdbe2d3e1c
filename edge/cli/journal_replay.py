from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.cli.common import BadInput, echo_json, inert, json_option, site_argument, table_lines
from edge.cli.journal_source import flushed_state_dir
from edge.site.site import load_site

if TYPE_CHECKING:
    from edge.replay.audit import Report
    from edge.replay.differences import Difference
    from edge.replay.folder import CaptureFile

_MAX_SHOWN_TRIGGERS = 3
_MAX_SHOWN_DIFFERENCES = 20
_RESULTS = {
    "same": "the same",
    "different": "different",
    "unusable": "unusable",
    "does_not_apply": "not tried",
}


@click.command()
@site_argument
@click.option("--list", "only_lists", is_flag=True, help="List the captures, and run none.")
@click.option(
    "--capture", "choice", metavar="N", help='Only this one: its number, its file\'s name, or "last".'
)
@click.option("--cycle", type=click.IntRange(1), metavar="N", help="Stop at this cycle, and explain it.")
@click.option(
    "--site",
    "changed_path",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="Try this site file on the same inputs.",
)
@json_option
def replay(
    site_path: Path,
    only_lists: bool,
    choice: str | None,
    cycle: int | None,
    changed_path: Path | None,
    as_json: bool,
) -> None:
    """Run the captured cycles again, and show any difference. SITE may also be a copy of the state folder."""
    from edge.replay.audit import Audit

    if only_lists and (cycle or changed_path):
        raise BadInput("--list runs nothing; leave it out, or leave out --cycle and --site.")
    changed = load_site(changed_path) if changed_path else None
    audit = Audit(flushed_state_dir(site_path))
    files = _chosen(audit.files, choice) if choice else audit.files
    if cycle:
        if len(files) != 1:
            raise BadInput("--cycle is for one capture; add --capture N. --list shows the numbers.")
        if (summary := audit.describe(files[0]).summary) and cycle > summary.cycles:
            raise BadInput(
                f"--cycle is {cycle}, but the capture has {summary.cycles} cycles; choose one of them."
            )
    if audit.journal_problem and files:
        click.echo(inert(f"Files are not checked against the journal. {audit.journal_problem}"), err=True)

    results: Counter[str] = Counter()
    captures = []
    for file in files:
        report = audit.describe(file) if only_lists else audit.replay(file, changed, cycle)
        if report.result == "unusable" and not choice and audit.has_aged_out(file):
            continue
        results[report.result] += 1
        if as_json:
            captures.append(_as_fields(report))
        else:
            for line in _lines(report, cycle, "with the changed site" if changed else "replayed"):
                click.echo(inert(line))
    passes = results.keys() <= {"same", "listed"}
    if as_json:
        echo_json({"ok": passes, "journal_error": audit.journal_problem, "captures": captures})
    elif not results:
        click.echo("There are no captures.")
    elif not (only_lists or choice or cycle):
        counts = [f"{results[key]} {words}" for key, words in _RESULTS.items() if results[key]]
        click.echo(f"In all: {', '.join(counts)}.")
    if not passes:
        raise click.exceptions.Exit(2 if results.keys() == {"does_not_apply"} else 1)


def _chosen(files: Sequence["CaptureFile"], choice: str) -> Sequence["CaptureFile"]:
    named = [
        file
        for file in files
        if choice.lstrip("0") == str(file.number) or Path(choice).name == file.path.name
    ]
    if not (chosen := files[-1:] if choice == "last" else named):
        raise BadInput(inert(f'There is no capture "{choice}"; --list shows those that there are.'))
    return chosen


def _as_fields(report: "Report") -> dict[str, object]:
    return {
        "number": report.file.number,
        "file": report.file.path.name,
        "result": report.result,
        "problem": report.problem,
        "in_journal": report.is_in_journal,
        **(report.summary.model_dump(exclude={"shared"}) if report.summary else {}),
        "differences": [difference._asdict() for difference in report.differences],
        "explanation": report.explanation,
    }


def _lines(report: "Report", cycle: int | None, now: str) -> Iterator[str]:
    from edge.replay.explanation import time_words

    name, summary = f"Capture {report.file.number}", report.summary
    if report.problem or summary is None:
        yield f"{name} ({report.file.path.name}) {report.problem}."
        return
    notes = ["only observing"] * summary.observing + ["not in the journal"] * (not report.is_in_journal)
    heading = ", ".join([name, time_words(summary.from_ms), f"{summary.cycles} cycles", *notes])
    yield heading + (f": {_RESULTS[report.result]}" if report.result in _RESULTS else "")
    triggers = [
        f"cycle {each['cycle']}: {each['device'] or each['element']}, {each['kind']}"
        + (f" ({each['rule']})" if each["rule"] else "")
        for each in summary.triggers
    ]
    if report.result != "same":
        yield from _some(triggers, _MAX_SHOWN_TRIGGERS)
    if cycle is None:
        yield from _some(_difference_lines(report.differences, now), _MAX_SHOWN_DIFFERENCES)
        return
    yield from ("", f"Cycle {cycle}")
    for title, section in (report.explanation or {}).items():
        yield f"  {title}"
        yield from (f"    {line}" for line in table_lines(section.items()))
    if in_cycle := [difference for difference in report.differences if difference.cycle == cycle]:
        yield from ("  differences", *(f"    {line}" for line in _difference_lines(in_cycle, now)))


def _difference_lines(differences: Sequence["Difference"], now: str) -> list[str]:
    """The first of each kind, since one difference brings more in the cycles after it."""
    kinds: dict[tuple[str, str], list[Difference]] = {}
    for difference in differences:
        kinds.setdefault((difference.subject, difference.aspect), []).append(difference)
    return [
        f"cycle {first.cycle}{f' and {len(rest)} more' if rest else ''}: {first.subject}, {first.aspect}: "
        f"recorded {first.recorded}; {now} {first.replayed}"
        for first, *rest in kinds.values()
    ]


def _some(lines: Sequence[str], most: int) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most} more, which --json shows"
