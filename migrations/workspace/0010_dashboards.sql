-- The latest versions of each dashboard. Each holds the whole board, and the highest is the one shown.
CREATE TABLE dashboard_versions (
    dashboard_id TEXT    NOT NULL,
    version      INTEGER NOT NULL,
    time         INTEGER NOT NULL,
    actor        TEXT    NOT NULL,
    summary      TEXT    NOT NULL,
    is_undone    INTEGER NOT NULL DEFAULT 0,
    board        TEXT    NOT NULL,
    PRIMARY KEY (dashboard_id, version)
) STRICT;

-- `number` rises with each change to any board. The title and the count save the list from reading every board.
CREATE TABLE dashboards (
    number     INTEGER PRIMARY KEY,
    id         TEXT    NOT NULL UNIQUE,
    version    INTEGER NOT NULL,
    title      TEXT    NOT NULL,
    panels     INTEGER NOT NULL,
    is_deleted INTEGER NOT NULL
) STRICT;

CREATE TABLE dashboard_proposals (
    number   INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    proposal TEXT NOT NULL
) STRICT;
