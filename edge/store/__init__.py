"""SQLite: held plans, revocations, energy, switching, the stop, tags and the journal. Private."""
