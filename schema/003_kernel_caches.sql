-- What the sizes of a dynamic problem share: the best candidates so far, with cuDNN's kernel cache
-- for each that needs compiling.
CREATE TABLE kernel_caches (
    environment INTEGER NOT NULL REFERENCES environments,
    topology TEXT NOT NULL, -- the canonical text with its sizes left open
    type TEXT NOT NULL,
    candidates BLOB NOT NULL, -- an Entry message that holds nothing else
    checksum INTEGER NOT NULL, -- XXH3 of that
    UNIQUE (environment, topology)
);

-- A candidate whose kernel came from there keeps that kernel cache in place of a plan.
ALTER TABLE plans ADD COLUMN is_kernel_cache INTEGER NOT NULL DEFAULT 0;
