-- A merged incident keeps its rows, and counts as resolved. The one that it was merged into is never merged itself.
ALTER TABLE incidents ADD COLUMN merged_into  TEXT;
ALTER TABLE incidents ADD COLUMN merge_reason TEXT;
CREATE INDEX incidents_by_whole ON incidents (merged_into) WHERE merged_into NOTNULL;

-- An incident's records are those of all of its parts: itself, and each incident that was merged into it.
CREATE VIEW incident_parts AS
SELECT id AS whole, id AS part FROM incidents
UNION ALL
SELECT merged_into, id FROM incidents WHERE merged_into NOTNULL;

CREATE VIEW open_incident_parts AS
SELECT part FROM incident_parts JOIN incidents ON id = whole WHERE NOT resolved;

-- `reason` says what tied the alert to an incident on another service.
ALTER TABLE alerts ADD COLUMN reason          TEXT;
ALTER TABLE alerts ADD COLUMN node            TEXT;
ALTER TABLE alerts ADD COLUMN runbook         TEXT;
ALTER TABLE alerts ADD COLUMN owner           TEXT;
ALTER TABLE alerts ADD COLUMN acknowledged_by TEXT;
CREATE INDEX alerts_firing ON alerts (service) WHERE resolved_at IS NULL;
CREATE INDEX alerts_with_owner ON alerts (service, number) WHERE owner NOTNULL;
