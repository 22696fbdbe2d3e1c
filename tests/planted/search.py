"""Runs seeds on a changed copy until a check fails. As a script, it is the half that runs in the copy."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def first_failure(fault, seeds):
    """Its `seed`, `check`, `at_s` and `detail`, or None if every seed passes."""
    from tests.planted.faults import plant

    with tempfile.TemporaryDirectory() as folder:
        tree = plant(fault, Path(folder))
        command = [sys.executable, "-P", __file__, *map(str, seeds)]
        environment = os.environ | {"PYTHONPATH": str(tree)}
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def _search(seeds):
    import edge
    from hil.simulation.run import simulate

    assert Path(edge.__file__).is_relative_to(os.environ["PYTHONPATH"]), "the original was imported"
    for seed in seeds:
        if failure := simulate(seed).failure:
            return {"seed": seed, "check": failure.check, "at_s": failure.at_s, "detail": failure.detail}
    return None


if __name__ == "__main__":
    print(json.dumps(_search(map(int, sys.argv[1:]))))
