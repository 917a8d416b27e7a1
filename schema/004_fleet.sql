-- What orders two results for one key, as in Entry of proto/pretune.proto.
ALTER TABLE entries ADD COLUMN pinned_unix_ms INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN generation INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
UPDATE entries SET pinned_unix_ms = created_unix_ms
WHERE id IN (SELECT entry FROM candidates WHERE pinned);

-- 0: the tier may lack something of it. 1: it does not. 2: it is from a bundle that every node loads.
ALTER TABLE entries ADD COLUMN sharing INTEGER NOT NULL DEFAULT 0;
CREATE INDEX entries_unpublished ON entries (id) WHERE sharing = 0;

-- When a pin or a ban of it was last taken back, here or on another node of the tier.
ALTER TABLE entries ADD COLUMN undone_unix_ms INTEGER NOT NULL DEFAULT 0;

-- One row: the tier that `sharing` is about, and the last of its changes that has been followed.
CREATE TABLE tier (
    identity TEXT NOT NULL,
    last_change INTEGER NOT NULL
);
