-- The newest event that the author can have known of. Without it, the entry's time stands in.
ALTER TABLE report_entries ADD COLUMN known_seq INTEGER;
ALTER TABLE change_sets ADD COLUMN known_seq INTEGER;
-- The ids of the blocks in their order, for an entry that changed it.
ALTER TABLE report_entries ADD COLUMN block_order TEXT;

-- The latest draft of a report, which its unedited blocks follow. A report without one stays as it is.
CREATE TABLE report_drafts (
    incident_id TEXT    PRIMARY KEY,
    time        INTEGER NOT NULL,
    known_seq   INTEGER NOT NULL,
    draft       TEXT    NOT NULL
) STRICT;

ALTER TABLE attachments ADD COLUMN last_rows TEXT NOT NULL DEFAULT '[]';
-- Until a table is attached its file is kept, so that it can be read in another way.
ALTER TABLE attachments ADD COLUMN file BLOB;
ALTER TABLE attachments ADD COLUMN interpretation TEXT;
