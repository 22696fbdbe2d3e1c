"""Finds which tests reach which statements, and tries each mutant against those."""

import gc
import json
import time
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from tests.mutation import forks
from tests.mutation.patching import Patcher
from tests.mutation.source import digest, names_in

_SAVE_EVERY_S = 20
_OWN_FILE_ODDS = 30
_TIME_LIMIT_FACTOR, _TIME_LIMIT_FLOOR_S = 10, 1.0


class Campaign:
    def __init__(self, units, tests, cache_path, slowest_s):
        self._units = {unit.name: unit for unit in units}
        self._tests = {test.nodeid: test for test in tests}
        self._cache_path, self._saved_s = cache_path, time.monotonic()
        saved = json.loads(cache_path.read_text()) if cache_path.exists() else {}
        self._surveys, self._results = saved.get("surveys", {}), saved.get("results", {})
        self._constants = digest(*(unit.digest for unit in units if not unit.is_function))
        self._patcher = Patcher(units)
        for unit in units:
            if unit.is_function:
                self._patcher.install(unit)
        self._survey_all(slowest_s)

        surveys = {name: self._surveys[name] for name in self._tests}
        self.failing = [
            name for name, survey in surveys.items() if survey["failure"] not in (None, "Skipped")
        ]
        self.usable = {
            name: survey
            for name, survey in surveys.items()
            if survey["ran"] and not survey["failure"] and survey["cost_s"] <= slowest_s
        }
        # Most of the quickest test's time goes on copying pages, which a fork does only once.
        self._fork_cost_s = 0.9 * min((survey["cost_s"] for survey in self.usable.values()), default=0)
        self._reaching = defaultdict(set)
        for name, survey in self.usable.items():
            for unit, statements in survey["ran"].items():
                for statement in statements:
                    self._reaching[unit, statement].add(name)
        self._kills = defaultdict(Counter)
        for key, result in self._results.items():
            self._kills[key.partition(":")[0]][result["killer"]] += 1

    def killer_of(self, mutant, budget_s, *, goes_on):
        """The test that fails on it, or None. With `goes_on`, tests that it passed earlier cost no budget."""
        unit, result = mutant.unit, self._results.get(mutant.key, {})
        last_killer = result.get("killer")
        if result.get("source") != unit.digest:
            result = {"source": unit.digest, "killer": None, "passed": []}
        elif last_killer in self._surveys and result["proof"] == self._proof(last_killer):
            return last_killer

        kills, passed = self._kills[unit.name], set(result["passed"])
        queue = []
        for name in self._likeliest_first(mutant, kills, last_killer):
            is_new = _mark(name) not in passed
            if (is_new or not goes_on) and (name == last_killer or self._cost_s(name) <= budget_s):
                budget_s -= self._cost_s(name)
                queue += [name] * is_new
        count = len(forks.in_fork(lambda tell: self._try(mutant, queue, tell))) if queue else 0
        killer = queue[count] if count < len(queue) else None
        kills[killer] += 1
        result["passed"] = [] if killer else [*passed, *map(_mark, queue)]
        self._results[mutant.key] = result | {"killer": killer, "proof": killer and self._proof(killer)}
        self._save_now_and_then()
        return killer

    def untried(self, mutant):
        passed = set(self._results[mutant.key]["passed"])
        return sum(_mark(name) not in passed for name in self._tests_reaching(mutant))

    def save(self):
        draft = self._cache_path.with_suffix(".new")
        draft.write_text(json.dumps({"surveys": self._surveys, "results": self._results}))
        draft.replace(self._cache_path)
        self._saved_s = time.monotonic()

    def _save_now_and_then(self):
        if time.monotonic() > self._saved_s + _SAVE_EVERY_S:
            self.save()

    def _likeliest_first(self, mutant, kills, last_killer):
        """Quick tests that run little else, and have killed here before. A table's rows are spread out.

        Those in a file that is named after the mutant's module go ahead of others.
        """
        rows, odds, own_file = Counter(), {}, f"/test_{mutant.unit.path.stem}"
        for name in sorted(self._tests_reaching(mutant), key=lambda name: (-kills[name], name)):
            rows[table := name.partition("[")[0]] += 1
            breadth = len(self.usable[name]["ran"])
            odds[name] = (1 + kills[name]) / (self._cost_s(name) * breadth * rows[table] ** 0.5)
            odds[name] *= _OWN_FILE_ODDS if own_file in name else 1
        return sorted(odds, key=lambda name: (name != last_killer, -odds[name]))

    def _cost_s(self, name):
        return self.usable[name]["cost_s"] - self._fork_cost_s

    def _try(self, mutant, queue, tell):
        with mutant.in_place():
            self._patcher.install(mutant.unit)
        for name in queue:
            forks.limit_time(_TIME_LIMIT_FLOOR_S + _TIME_LIMIT_FACTOR * self._cost_s(name))
            if forks.failure_of(self._tests[name]):
                return
            tell(name)

    def _tests_reaching(self, mutant):
        if mutant.unit.is_function:
            return self._reaching[mutant.unit.name, mutant.statement]
        return self._tests_reading(mutant.unit)

    def _tests_reading(self, constant):
        names, tests = names_in(constant.node.targets[0]), set()
        for unit in self._units.values():
            is_private = all(name.startswith("_") for name in names)
            if unit is constant or (is_private and unit.module != constant.module):
                continue
            for index, statement in enumerate(unit.statements):
                if names & names_in(statement):
                    tests |= (
                        self._reaching[unit.name, index] if unit.is_function else self._tests_reading(unit)
                    )
        return tests

    def _proof(self, name):
        """Changes with the test's source, and with any code under test that it runs."""
        ran = (self._units[unit].digest if unit in self._units else "" for unit in self._surveys[name]["ran"])
        return digest(_mark(name), self._constants, *ran)

    def _survey_all(self, slowest_s):
        self._warm_up()
        flags, switch_on = self._patcher.probes()
        gc.freeze()  # or each fork's first collection would copy every page

        def survey(test, tell):
            switch_on()
            forks.end_on_leaving_the_process()
            forks.limit_time(slowest_s)
            start_s = time.process_time()
            failure = forks.failure_of(test)
            cost_s = time.process_time() - start_s
            forks.limit_time(0)
            ran = {
                unit.name: [at for at, flag in enumerate(row) if flag]
                for unit, row in flags.items()
                if 1 in row
            }
            tell({"failure": failure, "cost_s": cost_s, "ran": ran, "ended": True})

        for name, test in self._tests.items():
            known = self._surveys.get(name)
            is_current = known and known["proof"] == self._proof(name) and not known["failure"]
            if is_current and (known.get("ended") or known["cost_s"] >= slowest_s):
                continue
            told = forks.in_fork(lambda tell, test=test: survey(test, tell))
            self._surveys[name] = told[0] if told else {"failure": None, "cost_s": slowest_s, "ran": {}}
            self._surveys[name]["proof"] = self._proof(name)
            self._save_now_and_then()

    def _warm_up(self):
        """Pydantic builds each validator on first use, which every fork would otherwise pay for."""
        models = [BaseModel]
        while models:
            model = models.pop()
            models += model.__subclasses__()
            if model.__module__.startswith("edge."):
                model.model_rebuild(raise_errors=False)


@cache
def _mark(test_name):
    """Changes with the test's source."""
    return digest(test_name, _source_digest(Path(test_name.partition("::")[0])))[:8]


@cache
def _source_digest(test_path):
    support = [path for path in sorted(test_path.parent.glob("*.py")) if not path.name.startswith("test_")]
    return digest(*(path.read_text() for path in (test_path, *support) if path.exists()))
