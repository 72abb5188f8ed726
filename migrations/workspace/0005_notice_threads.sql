-- The message under which a target's notices of an incident are replies, and what it says now.
CREATE TABLE notice_threads (
    target      TEXT NOT NULL,
    incident_id TEXT NOT NULL,
    message     TEXT NOT NULL,
    text        TEXT NOT NULL,
    PRIMARY KEY (target, incident_id)
) STRICT;
