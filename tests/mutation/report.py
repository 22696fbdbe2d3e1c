"""Holds the results against the explanations."""

import tomllib
from collections import Counter, defaultdict

_COLUMNS = ("mutants", "killed", "explained", "open")


def read_explanations(folder):
    """By each mutant's key."""
    return {
        f"{unit}: {mutation}": entry["why"]
        for path in sorted(folder.glob("*.toml"))
        for unit, entries in tomllib.loads(path.read_text()).items()
        for entry in entries
        for mutation in entry["mutations"]
    }


class Report:
    def __init__(self, explanations):
        self._explanations = explanations
        self._counts = defaultdict(Counter)
        self.complaints = 0

    def complain(self, line):
        self.complaints += 1
        print(line, flush=True)

    def add(self, mutant, killer, untried):
        explained = mutant.key in self._explanations
        place = f"{mutant.unit.path}:{mutant.node.lineno}"
        self._counts[str(mutant.unit.path)].update(
            ["mutants", "killed" if killer else "explained" if explained else "open"]
        )
        if killer and explained:
            self.complain(f"{place}: explained, but killed by {killer}: {mutant.key}")
        elif not killer and not explained:
            self.complain(f"{place}: survived{f' ({untried} tests untried)' * bool(untried)}: {mutant.key}")

    def check_explanations(self, mutants):
        for key in sorted(self._explanations.keys() - {mutant.key for mutant in mutants}):
            self.complain(f"explained, but there is no such mutant: {key}")

    def print_counts(self):
        rows = {**self._counts, "all": sum(self._counts.values(), Counter())}
        width = max(map(len, rows))
        print(" " * width, *(f"{column:>9}" for column in _COLUMNS))
        for name, counts in rows.items():
            print(f"{name:{width}}", *(f"{counts[column]:9}" for column in _COLUMNS))
