"""Shows that the shipped scenarios catch planted faults too, in real time and at the plant's terminals."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hil.processes import EDGE
from tests.planted.faults import FAULTS, plant

SCENARIOS = {
    "skip-expiry": "repeated-and-reordered",
    "outstay-by-3-s": "link-cut",
    "accept-bad-signature": "forged-orders",
    "ignore-revocation": "broker-restart",
    "forget-stop": "local-stop",
    "forget-plans": "offline-power-cycle",
    "flip-sign": "peak-shaving",
    "drop-export-limit": "load-rejection",
    "ignore-refusal": "feeder-maintenance",
    "forget-spent-step": "kill-while-switching",
    "answer-before-commit": "full-disk",
}


def first_miss(fault, scenario):
    """The first expectation that fails. A wrong receipt does not count, nor does a daemon that ends."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(plant(fault, Path(folder)))}
        command = [*EDGE, "hil", "run", scenario, "--out", folder, "--json"]
        (result,) = json.loads(subprocess.run(command, env=environment, capture_output=True).stdout)[
            "scenarios"
        ]
    misses = (check for check in result["checks"] if check["verdict"] == "FAIL")
    return next((check["found"] for check in misses if "receipt" not in check["found"]), None)


def main(names):
    by_name, is_any_missed = {fault.name: fault for fault in FAULTS}, False
    for name in names or SCENARIOS:
        found = first_miss(by_name[name], SCENARIOS[name])
        is_any_missed |= found is None
        print(f"{name:22}{SCENARIOS[name]:24}{found or 'MISSED'}", flush=True)
    return is_any_missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
