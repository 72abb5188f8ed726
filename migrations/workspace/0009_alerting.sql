-- Alert rules that people saved, and proposals of rules. `definition` is JSON. `status` is proposed, active, paused or rejected.
-- `proposal` is JSON: who proposed the rule, why, and as what. `incident_id` is set for a rule that Sitrep suggested.
CREATE TABLE rules (
    id          TEXT PRIMARY KEY,
    environment TEXT    NOT NULL,
    service     TEXT    NOT NULL,
    definition  TEXT    NOT NULL,
    status      TEXT    NOT NULL,
    revision    INTEGER NOT NULL,
    changed_by  TEXT    NOT NULL,
    changed_at  INTEGER NOT NULL,
    proposal    TEXT,
    incident_id TEXT
) STRICT;
