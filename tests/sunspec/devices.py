"""SunSpec devices on real sockets. pysunspec2 encodes their registers, from raw values by point name."""

import struct
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from sunspec2.file.client import FileClientDevice, FileClientModel

from edge.field.station import Station
from edge.field.sunspec import discovery
from edge.field.sunspec.survey import survey
from tests.field.buses import link_to
from tests.field.support import PATIENT_S
from tests.field.wired import wired

BASE = 40_000
MARKER, END = [0x5375, 0x6E53], [0xFFFF, 0]
DUMPS = [
    "FimerPVS.hex",
    "SunSpec2025.hex",
    "SunSpec2025Night.hex",
    "SunSpecEmulatedDer.hex",
    "device_1547.json",
]


def model(model_id, **points):
    """A point that is left out is marked as not implemented."""
    return _words(FileClientModel(model_id, data={"ID": model_id, **points}))


def _words(built):
    data = built.get_mb()
    words = list(struct.unpack(f">{len(data) // 2}H", data))
    return [words[0], len(words) - 2, *words[2:]]


def common(maker="Acme", firmware="1.0"):
    return model(1, Mn=maker, Md="X[1]", Vr=firmware, SN="42")


def chain(*models, maker="Acme", end=END):
    """From BASE, the first of `models` stands at 40070."""
    return [*MARKER, *common(maker), *(word for words in models for word in words), *end]


def dump(public_data, name):
    path = public_data / "sunspec" / name
    if path.suffix == ".hex":
        return [int(word, 16) for word in path.read_text().split()]
    image = FileClientDevice(str(path))
    image.scan()
    return [*MARKER, *(word for built in image.model_list for word in _words(built)), *END]


def inverter(**points):
    """52 words."""
    return model(103, **{"W": 5000, "W_SF": 0, "St": 4} | points)


def settings():
    """32 words."""
    return model(121, WMax=800, WMax_SF=1, VArMaxQ1=4000, VArMax_SF=0)


def controls_123(**points):
    """26 words."""
    limit = {"WMaxLimPct": 1000, "WMaxLimPct_SF": -1, "WMaxLimPct_RvrtTms": 0, "WMaxLim_Ena": 0}
    return model(123, **limit | points)


def storage_124(**points):
    """26 words."""
    rates = {
        "OutWRte": 10_000,
        "InWRte": 10_000,
        "InOutWRte_SF": -2,
        "InOutWRte_RvrtTms": 0,
        "StorCtl_Mod": 0,
    }
    charge = {"WChaMax": 5000, "WChaMax_SF": 0, "ChaState": 555, "ChaState_SF": -1, "ChaGriSet": 0}
    return model(124, **rates | charge | points)


def der(**points):
    """Models 701, 702, 704 and 713, with 704 at 40277. A point given as None is not implemented."""
    controls = {"WMaxLimPct_SF": -1, "WSet_SF": 1, "WSetPct_SF": 0, "VarSet_SF": 0}
    for stem in ("WMaxLimPct", "WSet", "VarSet"):
        controls |= {stem: 777, f"{stem}Rvrt": 777, f"{stem}Ena": 0, f"{stem}EnaRvrt": 0, f"{stem}RvrtTms": 0}
    controls |= {"WSetMod": 0, "VarSetMod": 0, **points}
    groups = {name: {} for name in ("PFWInj", "PFWInjRvrt", "PFWAbs", "PFWAbsRvrt")}
    return [
        *model(701, W=-2500, W_SF=0, InvSt=3),
        *model(702, WMax=8000, WChaRteMax=6000, WDisChaRteMax=7000, W_SF=0),
        *model(704, **controls, **groups),
        *model(713, SoC=500, Pct_SF=-1, WHRtg=200, WH_SF=2, Sta=0),
    ]


def dc_inputs(*labelled_watts):
    modules = [{"IDStr": label, "DCW": watts} for label, watts in labelled_watts]
    return model(160, DCW_SF=0, N=len(modules), module=modules)


def meter_203(**points):
    return model(203, **{"W": 1000, "W_SF": 0} | points)


def load(bench, words, base=BASE):
    """The device refuses to read any other register."""
    bench.server.words.clear()
    bench.server.holes = _Outside(range(base, base + len(words)))
    bench.put(base, *words)


class _Outside:
    def __init__(self, addresses):
        self.addresses, self.also = addresses, set()

    def intersection(self, keys):
        return [key for key in keys if key[1] not in self.addresses or key[1] in self.also]


@asynccontextmanager
async def sunspec(folder, words, profile="", base=BASE, **keys):
    """A meter, unless `keys` say otherwise."""
    async with wired(folder, f'protocol = "sunspec"\n{profile}', **keys) as bench:
        load(bench, words, base)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(discovery, "time", SimpleNamespace(monotonic=lambda: bench.now_s))
            yield bench


async def read_once(folder, words, profile="", **keys):
    """Returns the driver."""
    async with sunspec(folder, words, profile, **keys) as bench:
        await bench.cycle()
        return bench.driver


async def survey_of(bench, timeout_s=PATIENT_S):
    with link_to(bench.server.url) as link:
        return await survey(Station(link, 1, timeout_s))
