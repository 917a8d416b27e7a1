-- The numbered databases that have been merged into this one, so that none is counted twice.
CREATE TABLE IF NOT EXISTS merged_files (
    identity TEXT PRIMARY KEY, -- its inode, sizes and time
    is_whole INTEGER NOT NULL  -- nothing of it had to be left out
);

-- A daemon passes over the rows of the GPUs that only another daemon sees.
DROP INDEX backlog_in_order;
CREATE INDEX backlog_in_order
ON backlog (state, gpu, device, uid, effort, requested DESC, calls > 1 DESC,
            calls * call_cost DESC);
