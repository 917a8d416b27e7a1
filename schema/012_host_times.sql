-- How long the host takes to launch each candidate. A row from before has 0, for not measured.
--
-- The checksum takes in the new column only where it is set, so no stored checksum is made again.

ALTER TABLE candidates ADD COLUMN host_us REAL NOT NULL DEFAULT 0;
ALTER TABLE candidate_copies ADD COLUMN host_us REAL DEFAULT 0;

DROP VIEW checked_entries;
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
                                            notes,
                                            iif(host_us = 0, time_us,
                                                checksum_of(time_us, host_us)),
                                            spread, error, library_rank, reason,
                                            standing, pinned)
                    FROM candidates WHERE entry = r.id)) AS actual,
       -- 0 if it has no plans.
       (SELECT checksum_of_rows(entry, place, graph, plans.checksum, is_kernel_cache, from_program)
        FROM plans WHERE entry = r.id) AS plans_actual
FROM results r;
