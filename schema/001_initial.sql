-- Migrations run in order, each in one transaction, and PRAGMA user_version counts them.
-- A released one is never edited.

CREATE TABLE environments (
    id INTEGER PRIMARY KEY,
    gpu TEXT NOT NULL,
    compute_capability INTEGER NOT NULL,
    sm_count INTEGER NOT NULL,
    profile INTEGER NOT NULL,
    cudnn_id TEXT NOT NULL,
    cublaslt_id TEXT NOT NULL,
    cudnn_version TEXT NOT NULL,
    cublaslt_version TEXT NOT NULL,
    UNIQUE (gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id)
);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    environment INTEGER NOT NULL REFERENCES environments,
    problem TEXT NOT NULL, -- canonical text
    type TEXT NOT NULL,
    effort TEXT NOT NULL,
    measured INTEGER NOT NULL,
    verified INTEGER NOT NULL,
    exhaustive INTEGER NOT NULL,
    refusal TEXT NOT NULL, -- why the libraries list no candidate, or empty
    tuning_ms REAL NOT NULL,
    created_unix_ms INTEGER NOT NULL,
    hits INTEGER NOT NULL DEFAULT 0,
    UNIQUE (environment, problem)
);
CREATE INDEX entries_by_type ON entries (type);

-- The columns are the fields of Candidate in proto/pretune.proto.
CREATE TABLE candidates (
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    place INTEGER NOT NULL, -- from 0; the ranked ones come first, best first
    outcome TEXT NOT NULL,
    family TEXT NOT NULL,
    algo_id INTEGER NOT NULL,
    knobs TEXT NOT NULL, -- a JSON object
    algo TEXT NOT NULL,
    state BLOB,
    library INTEGER NOT NULL,
    workspace_bytes INTEGER NOT NULL,
    notes INTEGER NOT NULL,
    time_us REAL, -- NULL if not measured
    spread REAL NOT NULL,
    error REAL NOT NULL,
    library_rank INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (entry, place)
) WITHOUT ROWID;

CREATE TABLE plans (
    entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    place INTEGER NOT NULL,
    graph TEXT NOT NULL, -- the problem's exact text, or empty for the canonical graph
    data BLOB,           -- NULL if building one was tried in vain
    checksum INTEGER NOT NULL,
    UNIQUE (entry, place, graph)
);

-- Bans outlive entries, so that tuning again does not repeat a crash.
CREATE TABLE bans (
    environment INTEGER NOT NULL REFERENCES environments,
    problem TEXT NOT NULL,
    family TEXT NOT NULL,
    algo_id INTEGER NOT NULL,
    knobs TEXT NOT NULL,
    type TEXT NOT NULL,
    cause TEXT NOT NULL,
    origin TEXT NOT NULL, -- the host and GPU that saw the fault
    created_unix_ms INTEGER NOT NULL,
    PRIMARY KEY (environment, problem, family, algo_id, knobs)
);

-- What programs asked for and did not wait for. Storing its entry removes a row.
CREATE TABLE missed (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    gpu TEXT NOT NULL,
    cudnn_id TEXT NOT NULL,
    cublaslt_id TEXT NOT NULL,
    problem TEXT NOT NULL,
    graph TEXT NOT NULL, -- as in plans
    type TEXT NOT NULL,
    cudnn_path TEXT NOT NULL,
    cublaslt_path TEXT NOT NULL,
    UNIQUE (problem, gpu, cudnn_id, cublaslt_id, graph)
);

CREATE TABLE type_counts (
    type TEXT PRIMARY KEY,
    hits INTEGER NOT NULL,
    misses INTEGER NOT NULL,
    plan_hits INTEGER NOT NULL
);

-- The GPUs that a worker last reported. They count only while `node` describes this node.
CREATE TABLE devices (
    ordinal INTEGER PRIMARY KEY,
    node TEXT NOT NULL,
    uuid TEXT NOT NULL,
    alias TEXT NOT NULL,
    name TEXT NOT NULL,
    compute_capability INTEGER NOT NULL,
    sm_count INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL
);

-- For people with the sqlite3 shell.
CREATE VIEW winners AS
SELECT type, problem, gpu, cudnn_version, algo, knobs, workspace_bytes, time_us, measured, verified,
       exhaustive, hits
FROM entries
JOIN environments ON environments.id = entries.environment
JOIN candidates ON candidates.entry = entries.id AND place = 0 AND outcome = 'ranked';
