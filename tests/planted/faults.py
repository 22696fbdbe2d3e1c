"""Faults to plant in the daemon's source, one at a time, to show that the rig can fail."""

import shutil
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_PACKAGES = ("edge", "hil", "firmware_profiles")


class Fault(NamedTuple):
    name: str
    path: str
    sound: str  # occurs once in that file
    faulty: str
    seed: int  # tried first, to spare the search

    @property
    def recompiles(self) -> bool:
        return self.path.startswith("edge/control/")


FAULTS = (
    Fault(
        "skip-expiry",
        "edge/authority/authority.py",
        "if now_ms >= plan.permit.body.expires_at_ms:",
        "if False:",
        seed=48,
    ),
    Fault(
        "outstay-the-permit",
        "edge/daemon/parts.py",
        "        now_ms = self.clock.now_ms()\n",
        "        now_ms = (true_ms := self.clock.now_ms()) and true_ms - 60_000\n",
        seed=7,
    ),
    Fault(
        "accept-bad-signature",
        "edge/protocol/signing.py",
        "    except BadSignatureError:\n        return False",
        "    except BadSignatureError:\n        return True",
        seed=10,
    ),
    Fault("allow-self-approval", "edge/authority/checks.py", "if agent in signers:", "if False:", seed=10),
    Fault(
        "ignore-revocation",
        "edge/authority/authority.py",
        "return [(plan, refusal) for plan in self.plans if (refusal := self._drop_if_banned(plan))]",
        "return []",
        seed=8,
    ),
    Fault(
        "forget-revocation",
        "edge/authority/authority.py",
        "        for ban in memory.bans:\n            self.revocations.add(ban)\n",
        "        self.revocations = Revocations()\n",
        seed=7,
    ),
    Fault(
        "forget-stop",
        "edge/daemon/parts.py",
        "self.is_stopped_locally = latches.is_stopped(site.state_dir)",
        "self.is_stopped_locally = False",
        seed=7,
    ),
    Fault(
        "forget-plans",
        "edge/daemon/parts.py",
        "self._restore(resumes=True)",
        "self._restore(resumes=False)",
        seed=11,
    ),
    Fault("flip-sign", "edge/daemon/control_loop.py", "  outcome.p_kw,\n", "  -outcome.p_kw,\n", seed=7),
    Fault(
        "drop-export-limit",
        "edge/site/site.py",
        "class Grid(PowerLimits):\n",
        "class Grid(PowerLimits):\n    def model_post_init(self, _):\n        self.max_export_kw = None\n\n",
        seed=7,
    ),
    Fault(
        "drop-interlocks",
        "edge/control/switching/interlocks.py",
        "and topology_allows(gear)",
        "and (topology_allows(gear) or True)",
        seed=10,
    ),
    Fault(
        "ignore-refusal",
        "edge/daemon/attempt.py",
        "        elif refusal:\n",
        "        elif refusal and refusal.rule not in ('under_load', 'closing_onto_earth', 'not_earthed'):\n",
        seed=36,
    ),
    Fault(
        "forget-spent-step",
        "edge/daemon/sequence_book.py",
        "switching.save_tried(step.id, plan.digest) + ",
        "",
        seed=28,
    ),
    Fault(
        "lose-record",
        "edge/daemon/ban_book.py",
        "self._writer.insist([*tables.save_ban(ban), *alongside], entry)",
        "self._writer.insist([*tables.save_ban(ban), *alongside])",
        seed=7,
    ),
    Fault(
        "answer-before-commit",
        "edge/daemon/holdings.py",
        "if not await asyncio.wrap_future(self._writer.attempt(statements, entry)):",
        "if not self._writer.offer(statements, entry):",
        seed=11,
    ),
    Fault(
        "skip-a-record",
        "edge/store/outbox.py",
        "journal.rows(database, after_seq)",
        "journal.rows(database, after_seq + (after_seq > 100))",
        seed=7,
    ),
    Fault(
        "lose-commands",
        "edge/daemon/recorder.py",
        "        self._writer.record(self.entry(kind, **fields))\n",
        "        if kind not in ('stop', 'release', 'tag', 'untag'):\n"
        "            self._writer.record(self.entry(kind, **fields))\n",
        seed=7,
    ),
    Fault(
        "lose-exit",
        "edge/daemon/gateway.py",
        'self._recorder.record("exit" if self._exiting else "restart", unconfirmed=unconfirmed)',
        "pass",
        seed=7,
    ),
    Fault(
        "lose-ending",
        "edge/daemon/holdings.py",
        'self._recorder.record("ended", **plan_fields(plan), cause=cause)',
        "pass",
        seed=7,
    ),
    Fault(
        "drop-current-limit", "edge/site/assembly.py", "(line.max_current_a or math.inf)", "math.inf", seed=10
    ),
    Fault(
        "drop-voltage-limits",
        "edge/site/assembly.py",
        "limits_pu[name] = low_pu, high_pu",
        "limits_pu[name] = 0.8, 1.2",
        seed=36,
    ),
    Fault(
        "outlive-the-envelope",
        "edge/authority/authority.py",
        "    def revoke(self, ban: Ban) -> Endings:\n",
        "    def revoke(self, ban: Ban) -> Endings:\n"
        "        if ban.kind == 'envelope':\n"
        "            self.revocations.add(ban)\n"
        "            return []\n",
        seed=8,
    ),
    Fault(
        "outstay-by-3-s",
        "edge/daemon/parts.py",
        "        now_ms = self.clock.now_ms()\n",
        "        now_ms = (true_ms := self.clock.now_ms()) and true_ms - 3000\n",
        seed=7,
    ),
)


def changed_source(fault: Fault) -> str:
    """Raises ValueError if the source has moved on."""
    source = (ROOT / fault.path).read_text()
    if (count := source.count(fault.sound)) != 1:
        raise ValueError(
            f"{fault.name}: {fault.path} has its text {count} times, not once; update the fault."
        )
    return source.replace(fault.sound, fault.faulty)


def plant(fault: Fault | None, folder: Path) -> Path:
    """Copies the packages into `folder` and returns it, to be put first on PYTHONPATH. None changes nothing.

    Numba's cache comes along, so only a fault that `recompiles` waits for the compiler.
    """
    for package in _PACKAGES:
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("*.pyc"))
    if fault:
        (folder / fault.path).write_text(changed_source(fault))
    return folder
