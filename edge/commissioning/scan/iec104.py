"""An RTU tells its objects' addresses and types, but not what they mean. So its profile only watches them."""

from collections.abc import Collection
from pathlib import Path

from edge.commissioning.scan.findings import Block, Found, ScanFailed
from edge.field.iec104.asdu import Report
from edge.field.iec104.survey import SurveyFailed, survey
from edge.site.profiles.iec104 import MAX_POINTS
from edge.site.reading import BadFile, listed
from edge.site.section import Address
from edge.site.toml_text import inline


async def scan_iec104(url: Address, unit: int | None, timeout_s: float, folder: Path | None) -> list[Found]:
    """A station's profile is saved in `folder`, or else shown in its notes. Raises ScanFailed or BadFile."""
    try:
        surveyed = await survey(url, unit, timeout_s)
    except SurveyFailed as error:
        raise ScanFailed(str(error)) from error
    if not surveyed.stations:
        raise ScanFailed("it speaks IEC 104, but reported no object that a profile can name")
    stations = []
    for common_address, reports in surveyed.stations.items():
        notes = [f"An IEC 104 station with {len(reports)} objects. Name them from its signal list."]
        notes += ["Its interrogation did not end, so there may be more."] * (not surveyed.is_complete)
        notes += [f"A profile takes only the first {MAX_POINTS}."] * (len(reports) > MAX_POINTS)
        if surveyed.unread_types:
            notes.append(
                f"No profile can name the type ids {listed(list(map(str, sorted(surveyed.unread_types))))}."
            )
        found = Found(common_address, is_identified=True, notes=notes)
        lines = _profile_lines(common_address, list(reports.values())[:MAX_POINTS])
        if folder is None:
            notes += ["With --save DIR, this profile is saved, and a block that names it is printed:", *lines]
        else:
            path = _save(folder / f"station-{common_address}.toml", lines)
            found.blocks.append(Block.of("meter", str(path), url, common_address, {}))
        stations.append(found)
    return stations


def _profile_lines(common_address: int, reports: Collection[Report]) -> list[str]:
    lines = [f'name = "Station {common_address}"', 'protocol = "iec104"']
    for report in reports:
        keys = {"address": report.address, "type": report.type} | (
            {"scale": 1} if report.type == "normalized" else {}
        )
        flaws = f" ({', '.join(report.flaws)})" if report.flaws else ""
        lines.append(f"points.object_{report.address} = {inline(keys)}  # was {report.raw:g}{flaws}")
    return lines


def _save(path: Path, lines: list[str]) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        raise BadFile(f"{path}: cannot be made ({error.strerror}); choose another folder.") from error
    return path.absolute()
