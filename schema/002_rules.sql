-- Pins, operators' bans, and how an entry was measured.

ALTER TABLE candidates ADD COLUMN standing INTEGER NOT NULL DEFAULT 0;
ALTER TABLE candidates ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
UPDATE candidates SET standing = place + 1 WHERE outcome = 'ranked';

ALTER TABLE entries ADD COLUMN noisy INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN stale INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN rotating INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN phases BLOB; -- a Phases message, or NULL

-- An operator's ban excludes whatever has its knobs. A ban for a fault is of one candidate.
ALTER TABLE bans ADD COLUMN by_operator INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bans ADD COLUMN algo TEXT NOT NULL DEFAULT '';
