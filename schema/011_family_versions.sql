-- Which families of candidates a search has covered, and which version of its family made each
-- candidate and each ban for a fault. A row from before has NULL or 0, which stands for the families
-- of release 0.1.0 at version 1.
--
-- A checksum takes in the new columns only where they are set. So no stored checksum is made again,
-- and a row that is damaged now is still found to be.

ALTER TABLE entries ADD COLUMN searched TEXT; -- JSON, such as {"cublaslt":2,"cudnn":1}
ALTER TABLE entry_copies ADD COLUMN searched TEXT;
ALTER TABLE candidates ADD COLUMN family_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE candidate_copies ADD COLUMN family_version INTEGER DEFAULT 0;
ALTER TABLE bans ADD COLUMN family_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ban_copies ADD COLUMN family_version INTEGER DEFAULT 0;

DROP VIEW checked_bans;
CREATE VIEW checked_bans AS
SELECT rowid AS id, *,
       checksum_of((SELECT of_key FROM checked_environments WHERE id = environment), problem,
                   iif(family_version IS 0, family, checksum_of(family, family_version)), algo_id,
                   knobs, type, cause, origin, created_unix_ms, by_operator, algo) AS actual
FROM bans;

DROP VIEW checked_entries;
DROP VIEW results;
CREATE VIEW results AS
SELECT id, environment, problem, type, effort, measured, verified, exhaustive, refusal, tuning_ms,
       created_unix_ms, noisy, stale, rotating, phases, pinned_unix_ms, generation, revision, gain,
       stock, checksum, plans_checksum, searched
FROM entries;

CREATE VIEW checked_entries AS
SELECT *,
       checksum_of(id, (SELECT of_key FROM checked_environments WHERE id = r.environment), problem,
                   type, iif(searched IS NULL, effort, checksum_of(effort, searched)), measured,
                   verified, exhaustive, refusal, tuning_ms, created_unix_ms, noisy, stale,
                   rotating, phases, pinned_unix_ms, generation, revision, gain, stock,
                   (SELECT checksum_of_rows(place, outcome,
                                            iif(family_version IS 0, family,
                                                checksum_of(family, family_version)),
                                            algo_id, knobs, algo, state, library, workspace_bytes,
                                            notes, time_us, spread, error, library_rank, reason,
                                            standing, pinned)
                    FROM candidates WHERE entry = r.id)) AS actual,
       -- 0 if it has no plans.
       (SELECT checksum_of_rows(entry, place, graph, plans.checksum, is_kernel_cache, from_program)
        FROM plans WHERE entry = r.id) AS plans_actual
FROM results r;
