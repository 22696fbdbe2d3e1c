"""The states of a proposal, and the only ways between them."""

from enum import StrEnum

SHORT_ID_CHARS = 12  # of a proposal's digest, where a person reads it


class State(StrEnum):
    DRAFT = "DRAFT"
    RULE_CHECK = "RULE_CHECK"
    SIMULATION = "SIMULATION"
    ENVELOPE_CHECK = "ENVELOPE_CHECK"
    AUTO_APPROVED = "AUTO_APPROVED"
    PENDING_HUMAN = "PENDING_HUMAN"
    APPROVED = "APPROVED"
    FRESH_CHECK = "FRESH_CHECK"
    AUTHORIZED = "AUTHORIZED"
    RELEASED = "RELEASED"
    EXECUTING = "EXECUTING"
    COMPLETED = "COMPLETED"
    ROLLED_BACK = "ROLLED_BACK"
    REJECTED = "REJECTED"
    STALE = "STALE"


# Until it has a permit, a person may reject it. From then on it can only be rolled back, or turn stale.
NEXT: dict[State, set[State]] = {
    State.DRAFT: {State.RULE_CHECK, State.REJECTED},
    State.RULE_CHECK: {State.SIMULATION, State.REJECTED},
    State.SIMULATION: {State.ENVELOPE_CHECK, State.REJECTED},
    State.ENVELOPE_CHECK: {State.AUTO_APPROVED, State.PENDING_HUMAN, State.REJECTED},
    State.AUTO_APPROVED: {State.FRESH_CHECK, State.REJECTED},
    State.PENDING_HUMAN: {State.APPROVED, State.STALE, State.REJECTED},
    State.APPROVED: {State.FRESH_CHECK, State.REJECTED},
    State.FRESH_CHECK: {State.AUTHORIZED, State.STALE, State.REJECTED},
    State.AUTHORIZED: {State.RELEASED, State.STALE, State.ROLLED_BACK},
    State.RELEASED: {State.EXECUTING, State.STALE, State.ROLLED_BACK},
    State.EXECUTING: {State.COMPLETED, State.STALE, State.ROLLED_BACK},
    State.STALE: {State.RULE_CHECK, State.REJECTED},
    State.COMPLETED: set(),
    State.ROLLED_BACK: set(),
    State.REJECTED: set(),
}

OPEN = tuple(state for state in State if NEXT[state])
IN_VETTING = (State.DRAFT, State.STALE, State.RULE_CHECK, State.SIMULATION, State.ENVELOPE_CHECK)
PERMITTED = (State.AUTHORIZED, State.RELEASED, State.EXECUTING)
