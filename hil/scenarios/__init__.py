"""The shipped scenarios, with their sites and series."""

from pathlib import Path

FOLDER = Path(__file__).parent


def shipped_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
