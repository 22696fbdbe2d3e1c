"""A site is loaded again from what its first load read."""

import shutil
from functools import partial

import pandapower
import pandapower.networks

from edge.site.profiles.catalogue import shipped_paths
from edge.site.reading import read_toml
from edge.site.site import Site, load_site
from edge.site.sources import load_again, sources_of
from hil.site_file import Signers, wire_up, write_site


def test_every_file_comes_along_but_the_private_key(tmp_path):
    (folder := tmp_path / "site").mkdir()
    pandapower.to_json(pandapower.networks.case33bw(), str(folder / "feeder.json"))
    shutil.copy(shipped_paths()["simulated-inverter"], folder / "own.toml")
    tls = {"ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem"}
    for name in tls.values():
        (folder / name).write_text("-----BEGIN PRIVATE KEY-----")
    devices = {"meter": {"kind": "meter"}, "pv": {"kind": "pv", "max_kw": 9, "bus": 5, "profile": "own.toml"}}
    tables = {
        "id": "farm",
        "grid": {"meter": "meter"},
        "network": {"file": "feeder.json"},
        "devices": devices,
    }
    tables["mqtt"] = {"url": "mqtts://broker.invalid", **tls}
    write_site(folder / "site.toml", wire_up(tables, Signers(), "", {"meter": 1, "pv": 2}))
    site = load_site(folder)
    shutil.rmtree(folder)

    sources = sources_of(site.model_copy())
    assert "PRIVATE KEY" not in repr(sources)
    assert sum(subject.startswith("text of") for subject in sources.answers) == 4
    again = load_again(sources, partial(read_toml, Site))
    assert again.devices == site.devices
    assert again.network.model.branches == site.network.model.branches
