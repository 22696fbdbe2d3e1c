import shutil
from pathlib import Path

import click

from edge.cli.common import echo_json, json_option
from edge.control import built

_KERNELS = {"plain": False, "network": True}


@click.command("compile")
@click.option(
    "--only", type=click.Choice(list(_KERNELS)), help="For sites without a [network], or for those with one."
)
@click.option("--arm64", is_flag=True, help="Build for an ARM64 gateway, on any machine.")
@click.option(
    "--output",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=built.FOLDER,
    help="In place of edge/control/builds in this installation, where the daemon looks.",
)
@json_option
def compile(only: str | None, arm64: bool, folder: Path, as_json: bool) -> None:  # noqa: A001
    """Build the checker ahead of time, so that the daemon starts quickly and never loads Numba.

    Run it after each install or upgrade. It takes minutes, and needs the ld of binutils, or $LD.
    """
    from edge.deploy.kernel_build import BuildError, build, linker_for

    processor, paths = "aarch64" if arm64 else built.processor(), {}
    try:
        if not shutil.which(linker := linker_for(processor)):
            raise BuildError(
                f"There is no {linker}; install binutils for that machine, or name a linker in LD."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in [only] if only else _KERNELS:
            click.echo(f"Building the {name} kernel for {processor}.", err=True)
            paths[name] = str(build(_KERNELS[name], processor, folder))
    except BuildError as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        echo_json(paths)
    else:
        click.echo("\n".join(paths.values()))
