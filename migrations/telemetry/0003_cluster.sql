-- Each state that a Kubernetes object was seen in. It held from `valid_from` until `valid_to`, which is the largest
-- integer while it still holds. `listed_at` is when a listing last had it, and `state` is JSON.
-- AUTOINCREMENT makes each new row raise the store's revision.
CREATE TABLE cluster_objects (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    source      TEXT    NOT NULL,
    environment TEXT    NOT NULL,
    kind        TEXT    NOT NULL,
    namespace   TEXT    NOT NULL,
    uid         TEXT    NOT NULL,
    valid_from  INTEGER NOT NULL,
    valid_to    INTEGER NOT NULL,
    listed_at   INTEGER NOT NULL,
    arrived_at  INTEGER NOT NULL,
    state       TEXT    NOT NULL
) STRICT;
CREATE INDEX cluster_objects_by_uid ON cluster_objects (uid, valid_from);
CREATE INDEX cluster_objects_by_end ON cluster_objects (valid_to, valid_from);
CREATE INDEX cluster_objects_by_arrival ON cluster_objects (arrived_at);

-- When a source listed all objects of a kind in a namespace. With an empty kind, when it was seen at all.
CREATE TABLE cluster_sightings (
    source     TEXT    NOT NULL,
    kind       TEXT    NOT NULL,
    namespace  TEXT    NOT NULL,
    minute     INTEGER NOT NULL,
    time       INTEGER NOT NULL,
    arrived_at INTEGER NOT NULL,
    PRIMARY KEY (source, kind, namespace, minute)
) STRICT, WITHOUT ROWID;
CREATE INDEX cluster_sightings_by_time ON cluster_sightings (time);
CREATE INDEX cluster_sightings_by_arrival ON cluster_sightings (arrived_at);
