-- The pins and bans of a key that were taken back, so that no merge brings them in again. A row
-- outlives its entry.
CREATE TABLE lifts (
    environment INTEGER NOT NULL REFERENCES environments,
    problem TEXT NOT NULL,
    type TEXT NOT NULL,
    pin_unix_ms INTEGER NOT NULL, -- as in Lifts of proto/pretune.proto
    -- A Record message with the lifted bans. The table of bans has one row for each choice, so
    -- further bans of that choice, as other nodes made them, are here too.
    bans BLOB,
    checksum INTEGER, -- XXH3 of the row and its environment; NULL in a row that was migrated
    UNIQUE (environment, problem)
);

-- This replaces entries.undone_unix_ms, which is no longer used.
INSERT INTO lifts
SELECT environment, problem, type, undone_unix_ms, NULL, NULL FROM entries
WHERE undone_unix_ms > 0 AND pinned_unix_ms = 0;

-- A better result that has lost a merge to a pinned entry. It is used when the pin is lifted.
CREATE TABLE displaced_entries (
    entry INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    result BLOB NOT NULL, -- an Entry message
    checksum INTEGER NOT NULL -- XXH3 of that and of the key
);

-- The same as entries.sharing, for the bans and lifts of a key, which need no entry.
CREATE TABLE rule_sharing (
    id INTEGER PRIMARY KEY,
    environment INTEGER NOT NULL REFERENCES environments,
    problem TEXT NOT NULL,
    type TEXT NOT NULL,
    sharing INTEGER NOT NULL,
    UNIQUE (environment, problem)
);
CREATE INDEX rules_unpublished ON rule_sharing (id) WHERE sharing = 0;

INSERT OR IGNORE INTO rule_sharing
SELECT NULL, environment, problem, ruled.type, coalesce(sharing, 0)
FROM (SELECT environment, problem, type FROM bans
      UNION SELECT environment, problem, type FROM lifts) AS ruled
LEFT JOIN entries USING (environment, problem);
