-- Counts by when and for what. A row's period grows from a minute to an hour to a day as it ages.
CREATE TABLE counts (
    -- hits, misses, plan_hits, jobs, tuning_ms or saved_ms; or else miss or stepped_aside, whose
    -- subject is a problem or a reason
    name TEXT NOT NULL,
    start_unix_s INTEGER NOT NULL,
    length_s INTEGER NOT NULL,
    source INTEGER NOT NULL, -- of count_sources, or 0 if it is not known
    type TEXT NOT NULL,
    subject TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (name, start_unix_s, length_s, source, type, subject)
) WITHOUT ROWID;

-- What was asked about. Unlike an environment, it may be only a client's word.
CREATE TABLE count_sources (
    id INTEGER PRIMARY KEY,
    gpu TEXT NOT NULL,
    cudnn_id TEXT NOT NULL,
    cublaslt_id TEXT NOT NULL,
    UNIQUE (gpu, cudnn_id, cublaslt_id)
);

INSERT INTO counts
SELECT name, coalesce((SELECT min(created_unix_ms) FROM entries) / 1000, strftime('%s', 'now'))
             / 86400 * 86400, 86400, 0, type, '', value
FROM (SELECT 'hits' AS name, type, hits AS value FROM type_counts
      UNION ALL SELECT 'misses', type, misses FROM type_counts
      UNION ALL SELECT 'plan_hits', type, plan_hits FROM type_counts);
DROP TABLE type_counts;

-- For people with the sqlite3 shell.
CREATE VIEW type_counts AS
SELECT type, CAST(total(value * (name = 'hits')) AS INTEGER) AS hits,
       CAST(total(value * (name = 'misses')) AS INTEGER) AS misses,
       CAST(total(value * (name = 'plan_hits')) AS INTEGER) AS plan_hits
FROM counts WHERE name IN ('hits', 'misses', 'plan_hits') GROUP BY type;

-- The time of the heuristic's choice over the winner's, or NULL. Note 4 is DOWN_CONVERT.
ALTER TABLE entries ADD COLUMN gain REAL;
UPDATE entries SET gain =
    (SELECT time_us FROM candidates
     WHERE entry = id AND library_rank > 0 AND time_us > 0 AND NOT notes & 4
     ORDER BY library_rank LIMIT 1) /
    (SELECT time_us FROM candidates
     WHERE entry = id AND outcome = 'ranked' AND NOT notes & 4 ORDER BY place LIMIT 1)
WHERE measured;
DROP INDEX entries_by_type;
CREATE INDEX entries_by_type ON entries (type, environment, gain);
