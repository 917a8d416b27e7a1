-- Checksums find damage, and copies repair the rows that cannot be made again.
--
-- Each checked_ view defines a checksum: a row is intact if its `checksum` equals `actual`. Only
-- pretune can read these views, since their functions are those of proto/storage/checksums.c.

ALTER TABLE environments ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE bans ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
-- Of what its plans are for. Each plan has a checksum of its data.
ALTER TABLE entries ADD COLUMN plans_checksum INTEGER NOT NULL DEFAULT 0;

CREATE VIEW checked_environments AS
SELECT *, checksum_of(id, gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id,
                      cudnn_version, cublaslt_version) AS actual,
       checksum_of(gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id) AS of_key
FROM environments;

CREATE VIEW checked_bans AS
SELECT rowid AS id, *,
       checksum_of((SELECT of_key FROM checked_environments WHERE id = environment), problem,
                   family, algo_id, knobs, type, cause, origin, created_unix_ms, by_operator,
                   algo) AS actual
FROM bans;

-- An entry without the columns that its use changes.
CREATE VIEW results AS
SELECT id, environment, problem, type, effort, measured, verified, exhaustive, refusal, tuning_ms,
       created_unix_ms, noisy, stale, rotating, phases, pinned_unix_ms, generation, revision, gain,
       stock, checksum, plans_checksum
FROM entries;

CREATE VIEW checked_entries AS
SELECT *,
       checksum_of(id, (SELECT of_key FROM checked_environments WHERE id = r.environment), problem,
                   type, effort, measured, verified, exhaustive, refusal, tuning_ms,
                   created_unix_ms, noisy, stale, rotating, phases, pinned_unix_ms, generation,
                   revision, gain, stock,
                   (SELECT checksum_of_rows(place, outcome, family, algo_id, knobs, algo, state,
                                            library, workspace_bytes, notes, time_us, spread, error,
                                            library_rank, reason, standing, pinned)
                    FROM candidates WHERE entry = r.id)) AS actual,
       -- 0 if it has no plans.
       (SELECT checksum_of_rows(entry, place, graph, plans.checksum, is_kernel_cache, from_program)
        FROM plans WHERE entry = r.id) AS plans_actual
FROM results r;

-- Copies of the environments, the bans and the entries with a pin. Setting a row's checksum copies
-- it, and deleting the row deletes its copy.
CREATE TABLE environment_copies AS SELECT * FROM environments LIMIT 0;
CREATE TABLE ban_copies AS SELECT * FROM bans LIMIT 0;
CREATE TABLE entry_copies AS SELECT * FROM results LIMIT 0;
CREATE TABLE candidate_copies AS SELECT * FROM candidates LIMIT 0;
CREATE UNIQUE INDEX environment_copies_by_key
ON environment_copies (gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id);
CREATE UNIQUE INDEX ban_copies_by_key ON ban_copies (environment, problem, family, algo_id, knobs);
CREATE UNIQUE INDEX entry_copies_by_id ON entry_copies (id);
CREATE UNIQUE INDEX entry_copies_by_key ON entry_copies (environment, problem);
CREATE UNIQUE INDEX candidate_copies_by_key ON candidate_copies (entry, place);

CREATE TRIGGER copy_environment AFTER UPDATE OF checksum ON environments BEGIN
    DELETE FROM environment_copies WHERE id = new.id;
    INSERT OR REPLACE INTO environment_copies SELECT * FROM environments WHERE id = new.id;
END;
CREATE TRIGGER delete_environment_copy AFTER DELETE ON environments BEGIN
    DELETE FROM environment_copies WHERE id = old.id;
END;

CREATE TRIGGER copy_ban AFTER UPDATE OF checksum ON bans BEGIN
    INSERT OR REPLACE INTO ban_copies SELECT * FROM bans WHERE rowid = new.rowid;
END;
CREATE TRIGGER delete_ban_copy AFTER DELETE ON bans BEGIN
    DELETE FROM ban_copies WHERE (environment, problem, family, algo_id, knobs) =
        (old.environment, old.problem, old.family, old.algo_id, old.knobs);
END;

CREATE TRIGGER copy_entry AFTER UPDATE OF checksum ON entries
WHEN new.pinned_unix_ms > 0 OR EXISTS (SELECT 1 FROM entry_copies WHERE id = new.id) BEGIN
    DELETE FROM entry_copies WHERE id = new.id;
    DELETE FROM candidate_copies WHERE entry = new.id;
    INSERT OR REPLACE INTO entry_copies SELECT * FROM results
    WHERE id = new.id AND EXISTS (SELECT 1 FROM candidates WHERE entry = new.id AND pinned);
    INSERT OR REPLACE INTO candidate_copies SELECT * FROM candidates
    WHERE entry = (SELECT id FROM entry_copies WHERE id = new.id);
END;
CREATE TRIGGER delete_entry_copy AFTER DELETE ON entries BEGIN
    DELETE FROM entry_copies WHERE id = old.id;
    DELETE FROM candidate_copies WHERE entry = old.id;
END;

UPDATE environments
SET checksum = (SELECT actual FROM checked_environments WHERE id = environments.id);
UPDATE bans SET checksum = (SELECT actual FROM checked_bans WHERE id = bans.rowid);
UPDATE entries SET (checksum, plans_checksum) =
    (SELECT actual, plans_actual FROM checked_entries WHERE id = entries.id);

-- Of the text of each table, index, view and trigger, as the last migration left it.
CREATE TABLE schema_checksums (name TEXT NOT NULL, checksum INTEGER NOT NULL);

-- What damage has cost. Pins and bans are named, and the rest is counted.
CREATE TABLE losses (
    what TEXT NOT NULL UNIQUE,
    count INTEGER, -- NULL if `what` is a whole sentence
    last_unix_ms INTEGER NOT NULL
);
CREATE VIEW loss_sentences AS
SELECT strftime('%Y-%m-%d %H:%M UTC: ', last_unix_ms / 1000, 'unixepoch') || what ||
       coalesce(': ' || count, '') AS sentence
FROM losses ORDER BY last_unix_ms DESC, rowid DESC;
