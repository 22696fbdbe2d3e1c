"""Coverage-guided fuzzing of every target. Takes a folder for what it finds, then libFuzzer's flags.

An input's first byte chooses the target.
"""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["edge"], exclude=["edge.control"]
):  # Numba cannot compile the probes
    from tests.fuzz.reshaping import reshaped
    from tests.fuzz.targets import TARGETS

_TARGETS = list(TARGETS.values())
_FLAGS = ["-max_len=16384", "-timeout=10", "-rss_limit_mb=2048", "-print_final_stats=1"]


def _take(data):
    if data:
        _TARGETS[data[0] % len(_TARGETS)].take(data[1:])


def _mutate(data, max_size, seed):
    """Starts afresh now and then, or targets that share their code with others would leave the corpus."""
    chance = random.Random(seed)
    if not data or chance.random() < 0.1:
        index = chance.randrange(len(_TARGETS))
        data = bytes([index]) + _TARGETS[index].good
    if chance.random() < 0.5:
        return atheris.Mutate(data, max_size)
    return (data[:1] + reshaped(data[1:], chance))[:max_size]


def main():
    program, folder, *flags = sys.argv
    (corpus := Path(folder, "corpus")).mkdir(parents=True, exist_ok=True)
    for index, target in enumerate(_TARGETS):
        (corpus / f"good-{index}").write_bytes(bytes([index]) + target.good)
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    arguments = [program, *_FLAGS, f"-artifact_prefix={folder}/", *flags, *inputs]
    atheris.Setup(arguments, _take, custom_mutator=_mutate)
    atheris.Fuzz()


main()
