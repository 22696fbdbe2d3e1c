"""SQLite: held plans, revocations, energy, the stop and the journal. Private."""
