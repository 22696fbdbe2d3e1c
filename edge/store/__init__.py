"""SQLite: the store, with its journal and outbox, and the latches that outlive it. Private."""
