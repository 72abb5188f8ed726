-- An incident's checks with their figures, as JSON. `signature` is null while deriving it has only failed.
-- `as_of` is the incident's end when Sitrep last tried, at `tried_at`.
CREATE TABLE signatures (
    incident_id TEXT PRIMARY KEY,
    tried_at    INTEGER NOT NULL,
    as_of       INTEGER,
    signature   TEXT
) STRICT;

-- The latest verdict on each version. `is_later` is set for a version that first ran after the incident began.
CREATE TABLE signature_verdicts (
    number      INTEGER PRIMARY KEY,
    incident_id TEXT    NOT NULL,
    environment TEXT    NOT NULL,
    version     TEXT    NOT NULL,
    time        INTEGER NOT NULL,
    verdict     TEXT    NOT NULL,
    is_later    INTEGER NOT NULL,
    claim       TEXT    NOT NULL,
    UNIQUE (incident_id, environment, version)
) STRICT;

CREATE INDEX report_changes_closing_on_fix ON report_changes (incident_id) WHERE content ->> 'closes_on_fix';
