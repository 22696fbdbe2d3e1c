"""The formats of the two databases. A step that has been released is never edited: add another."""

STORE = (
    """
    CREATE TABLE proposals (digest BLOB PRIMARY KEY, proposal BLOB NOT NULL);
    CREATE TABLE held (proposal_digest BLOB PRIMARY KEY, permit_digest BLOB NOT NULL, renewal BLOB NOT NULL);
    CREATE TABLE highest_permits (
        proposal_digest BLOB PRIMARY KEY, created_at_ms INTEGER NOT NULL, envelope_ref TEXT,
        issued_at_ms INTEGER NOT NULL, permit_digest BLOB NOT NULL);
    CREATE TABLE envelopes (id TEXT PRIMARY KEY, digest BLOB NOT NULL);
    CREATE TABLE revocations (kind TEXT NOT NULL, subject NOT NULL, PRIMARY KEY (kind, subject));
    CREATE TABLE energy (
        holder NOT NULL, device TEXT NOT NULL, used_kwh REAL NOT NULL, until_ms INTEGER NOT NULL,
        PRIMARY KEY (holder, device));
    CREATE TABLE energy_saved (at_ms INTEGER);
    INSERT INTO energy_saved VALUES (NULL);
    CREATE TABLE steps (id TEXT PRIMARY KEY, proposal_digest BLOB NOT NULL);
    CREATE TABLE sequences (
        proposal_digest BLOB PRIMARY KEY, proposal_id TEXT NOT NULL, state TEXT NOT NULL,
        changed_at_ms INTEGER NOT NULL, step_count INTEGER NOT NULL, steps_done INTEGER NOT NULL,
        step_id TEXT NOT NULL, target TEXT NOT NULL, commanded INTEGER NOT NULL, setback TEXT);
    CREATE TABLE switches (
        device TEXT PRIMARY KEY, closed INTEGER, changed_at_ms INTEGER, day INTEGER NOT NULL,
        operations INTEGER NOT NULL);
    CREATE TABLE checker_memory (memory TEXT NOT NULL, at_ms INTEGER);
    INSERT INTO checker_memory VALUES ('{}', NULL);
    CREATE TABLE journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL, hash BLOB NOT NULL);
    """,
    """
    CREATE TABLE seal (
        journal BLOB NOT NULL, checkpoint BLOB, base_seq INTEGER NOT NULL, base_hash BLOB NOT NULL,
        floor_ms INTEGER NOT NULL, time_resets INTEGER NOT NULL);
    INSERT INTO seal VALUES (randomblob(16), (SELECT x'' FROM journal LIMIT 1), 0, zeroblob(32), 0, 0);
    CREATE TABLE streams (
        name TEXT NOT NULL, newest INTEGER NOT NULL DEFAULT 0, acknowledged INTEGER NOT NULL DEFAULT 0,
        dropped INTEGER NOT NULL DEFAULT 0, thinned INTEGER NOT NULL DEFAULT 0);
    INSERT INTO streams (name) VALUES ('report'), ('journal'), ('telemetry');
    CREATE TABLE telemetry (
        seq INTEGER PRIMARY KEY, first_seq INTEGER NOT NULL, from_ms INTEGER NOT NULL,
        thinned_to_ms INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE TABLE reports (seq INTEGER PRIMARY KEY, fields BLOB NOT NULL);
    CREATE TABLE executions (
        proposal_digest BLOB NOT NULL, part INTEGER NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (proposal_digest, part));
    CREATE TABLE deviations (envelope_id TEXT PRIMARY KEY, in_a_row INTEGER NOT NULL);
    """,
)

LATCHES = (
    """
    CREATE TABLE latches (stopped INTEGER NOT NULL, run INTEGER NOT NULL);
    INSERT INTO latches VALUES (0, 0);
    CREATE TABLE tags (device TEXT PRIMARY KEY, reason TEXT NOT NULL, at_ms INTEGER NOT NULL);
    """,
    """
    CREATE TABLE IF NOT EXISTS restrictions (
        source TEXT PRIMARY KEY, max_export_kw REAL, max_import_kw REAL, stop INTEGER NOT NULL,
        since_ms INTEGER NOT NULL, meaning TEXT NOT NULL);
    CREATE TABLE root_updates (name TEXT PRIMARY KEY, payload BLOB NOT NULL);
    CREATE TABLE bans (kind TEXT NOT NULL, subject NOT NULL, record TEXT, PRIMARY KEY (kind, subject));
    CREATE TABLE clock (
        floor_ms INTEGER NOT NULL, boot_id TEXT NOT NULL, lead_ms INTEGER, doubted_from_ms INTEGER,
        resets INTEGER NOT NULL, reset_at_ms INTEGER NOT NULL);
    INSERT INTO clock VALUES (0, '', NULL, NULL, 0, -1);
    CREATE TABLE store (journal BLOB, loss TEXT, lost_at_ms INTEGER, dated_until_ms INTEGER NOT NULL);
    INSERT INTO store VALUES (NULL, NULL, NULL, 0);
    CREATE TABLE reserve (filler BLOB);
    """,
)
