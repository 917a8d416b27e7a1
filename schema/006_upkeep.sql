-- When an entry was last written or hit. Eviction goes by this and by its hits.
ALTER TABLE entries ADD COLUMN used_unix_s INTEGER NOT NULL DEFAULT 0;
UPDATE entries SET used_unix_s = created_unix_ms / 1000;

-- Those of `pretune libs add`.
CREATE TABLE library_folders (folder TEXT NOT NULL UNIQUE);
