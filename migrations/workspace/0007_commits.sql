-- The commits that GitHub said were deployed. `change_id` is set once it is known which change each was.
CREATE TABLE deployed_commits (
    environment TEXT    NOT NULL,
    service     TEXT    NOT NULL,
    time        INTEGER NOT NULL,
    sha         TEXT    NOT NULL,
    git_ref     TEXT    NOT NULL,
    author      TEXT,
    change_id   TEXT,
    PRIMARY KEY (environment, service, time, sha)
) STRICT;
CREATE INDEX deployed_commits_by_change ON deployed_commits (change_id);

-- What a change's repository said. `commits` is JSON: the commits, or why there are none. With `retry_at` it is asked again.
CREATE TABLE commit_ranges (
    change_id TEXT PRIMARY KEY,
    retry_at  INTEGER,
    commits   TEXT NOT NULL,
    diff      TEXT
) STRICT;
