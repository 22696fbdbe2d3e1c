import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.site.reading import suggestion

if TYPE_CHECKING:
    from hil.trial.result import Result

_A_PATH = click.Path(path_type=Path, readable=False)
_HTML, _JUNIT = "report.html", "junit.xml"


def _trial_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("names", metavar="[SCENARIO]...", nargs=-1),
        click.option("--all", "all_shipped", is_flag=True, help="Run every shipped scenario."),
        click.option(
            "--rig", "rig_path", metavar="FILE", type=_A_PATH, help="Real devices, a broker, hooks."
        ),
        click.option(
            "--write-to-real-devices",
            "writes",
            is_flag=True,
            help="Let the gateway move the real equipment that the rig file names.",
        ),
        click.option(
            "--out",
            metavar="DIR",
            type=_A_PATH,
            default="hil-report",
            show_default=True,
            help=f"Where {_HTML} and {_JUNIT} go.",
        ),
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_trial_options
def run(**options: Any) -> None:
    """Run scenarios against the daemon on this machine.

    A SCENARIO is a file, a folder of them, or a name from `edge hil list`.
    The exit status is 0 only if all of them pass.
    """
    _run_trials(listen=None, **options)


@click.command()
@click.option(
    "--listen",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="This machine's address, as the gateway reaches it.",
)
@_trial_options
def serve(listen: str, **options: Any) -> None:
    """Run scenarios against a gateway on another host.

    The rig serves the plant and the broker, and writes the gateway's site file. Hooks in the rig file start
    the daemon there and cause its faults. A scenario that lacks one is NOT RUN.
    """
    try:
        is_usable = not ip_address(listen).is_unspecified
    except ValueError:
        is_usable = False
    if not is_usable:
        raise BadInput(
            inert(f'--listen is "{listen}"; give the one IP address at which the gateway finds the rig.')
        )
    _run_trials(listen=listen, **options)


def _run_trials(
    names: Sequence[str],
    all_shipped: bool,
    rig_path: Path | None,
    writes: bool,
    out: Path,
    as_json: bool,
    listen: str | None,
) -> None:
    try:
        import power_grid_model  # noqa: F401

        from hil.report.html import render_html
        from hil.report.junit import render_junit
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f'The rig needs {error.name}; in a clone, run: pip install ".[hil]"'
        ) from error
    from hil.trial.campaign import in_turn, prepare
    from hil.trial.result import Verdict
    from hil.trial.rig_file import load_bench

    def say(line: str) -> None:
        with suppress(OSError):  # a closed pipe must not keep the bench from being put right
            click.echo(inert(line), err=as_json)

    def write_reports() -> None:
        (out / _JUNIT).write_text(render_junit(results), encoding="utf-8")
        (out / _HTML).write_text(render_html(results), encoding="utf-8")

    paths = list(dict.fromkeys(_paths(names, all_shipped)))
    trials = prepare(paths, load_bench(rig_path, listen, writes), lambda line: say(f"  {line}"))
    out.mkdir(parents=True, exist_ok=True)
    results = [trial.result for trial in trials]
    write_reports()  # an older pass must not stand for this run, should it never end
    for trial in in_turn(trials, say):
        trial.run()
        write_reports()
        for check in trial.result.checks:
            say(f"  {check.verdict:<7} {check.says}")
            if check.verdict is not Verdict.PASS:
                say(f"          {check.found}")
        say(f"  => {trial.result.verdict}. {trial.result.problem or ''}".rstrip())

    counts = Counter(result.verdict for result in results)
    say(f"{counts[Verdict.PASS]} passed, {counts[Verdict.FAIL]} failed, {counts[Verdict.NOT_RUN]} not run.")
    say(f"Reports: {out / _HTML} and {out / _JUNIT}")
    is_ok = counts[Verdict.PASS] == len(results)
    if as_json:
        echo_json({"ok": is_ok, "scenarios": [_as_fields(result) for result in results]})
    sys.exit(0 if is_ok else 1)


def _paths(names: Sequence[str], all_shipped: bool) -> Iterator[Path]:
    from hil.scenarios import shipped_paths

    shipped = shipped_paths()
    if not names and not all_shipped:
        raise BadInput("Name a scenario, or give --all; `edge hil list` shows the shipped ones.")
    yield from shipped.values() if all_shipped else ()
    for name in names:
        if (path := Path(name)).is_file():
            yield path
        elif name in shipped:
            yield shipped[name]
        elif path.is_dir() and (inside := sorted(path.glob("*.toml"))):
            yield from inside
        else:
            mend = "correct the path" if path.suffix or "/" in name else suggestion(name, shipped)
            raise BadInput(inert(f'"{name}" is no scenario file, folder of them, or shipped name; {mend}.'))


def _as_fields(result: "Result") -> dict[str, object]:
    return {
        "name": result.name,
        "verdict": result.verdict,
        "problem": result.problem,
        "duration_s": round(result.duration_s, 2),
        "checks": [
            {"says": each.says, "verdict": each.verdict, "found": each.found} for each in result.checks
        ],
        "given_site_digest": result.given_site and result.given_site[1],
        "site_digest": result.site_digest,
        "gateway": result.gateway._asdict(),
    }
