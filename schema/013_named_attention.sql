-- Attention has named types now. Telling it from other graphs takes the daemon's own code, so this
-- lists the problems that may have to be renamed. The daemon works through them when it opens the
-- database, and removes each row in the transaction that renames its problem.

CREATE TABLE graphs_to_rename (problem TEXT NOT NULL);

INSERT INTO graphs_to_rename
SELECT problem FROM entries WHERE type = 'graph'
UNION SELECT problem FROM bans WHERE type = 'graph'
UNION SELECT problem FROM lifts WHERE type = 'graph'
UNION SELECT problem FROM backlog WHERE type = 'graph';
