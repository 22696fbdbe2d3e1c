"""SQLite: held plans, revocations, energy, switching, the latches and the journal. Private."""
