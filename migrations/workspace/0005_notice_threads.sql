-- The incidents that each target has heard of. For Slack, the thread's parent message and what it says now.
CREATE TABLE notice_threads (
    target      TEXT NOT NULL,
    incident_id TEXT NOT NULL,
    message     TEXT NOT NULL,
    text        TEXT NOT NULL,
    -- When it first heard of it alone. Without that, it has heard of it only in the summary of a storm.
    told_at     INTEGER,
    PRIMARY KEY (target, incident_id)
) STRICT;
