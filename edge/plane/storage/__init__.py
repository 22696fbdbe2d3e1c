"""The plane's state, in SQLite or PostgreSQL. Private."""
