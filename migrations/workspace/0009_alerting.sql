-- Alert rules that people saved, and proposals of rules. `definition`, `changed_by` and `proposal` are JSON.
CREATE TABLE rules (
    id          TEXT PRIMARY KEY,
    definition  TEXT    NOT NULL,
    status      TEXT    NOT NULL,
    revision    INTEGER NOT NULL,
    changed_by  TEXT    NOT NULL,
    changed_at  INTEGER NOT NULL,
    proposal    TEXT
) STRICT;

-- The incidents for which Sitrep has looked for a rule to suggest.
CREATE TABLE rule_searches (
    incident_id TEXT PRIMARY KEY
) STRICT;

CREATE TABLE silences (
    id          TEXT PRIMARY KEY,
    environment TEXT    NOT NULL,
    service     TEXT    NOT NULL,
    alert       TEXT,
    reason      TEXT    NOT NULL,
    created_by  TEXT    NOT NULL,
    ends_at     INTEGER NOT NULL
) STRICT;

-- `indicator` and `target` are JSON.
CREATE TABLE slos (
    id            TEXT PRIMARY KEY,
    indicator     TEXT    NOT NULL,
    target        TEXT    NOT NULL,
    revision      INTEGER NOT NULL,
    is_backfilled INTEGER NOT NULL
) STRICT;

-- An objective's requests in each minute that had any. They are kept here so that they outlive the telemetry.
CREATE TABLE slo_counts (
    slo_id TEXT    NOT NULL,
    minute INTEGER NOT NULL,
    total  REAL    NOT NULL,
    bad    REAL    NOT NULL,
    PRIMARY KEY (slo_id, minute)
) STRICT, WITHOUT ROWID;
