/* What the tests of several nodes share. */
#pragma once

#include "tests/support/harness.h"
#include "tests/support/script.h"

/* Starts a node with the scripted worker, and leaves it in use. A fussy one's winner is tf32, and
 * any other's is atomic. `more` may be NULL. */
pid_t node_start(const char *name, const char *const *more);
pid_t fussy_node_start(const char *name, const char *const *more);

/* Of the node in use, which must have the problem. */
const char *winner_of(const char *problem);
void await_winner(const char *problem, const char *algo);

/* The node's whole cache as a bundle of that name in the folder. Returns its path. */
const char *export_as(const char *name);
void assert_same_file(const char *a, const char *b);

/* A list of that many plain problems. */
const char *write_list(const char *name, int count);
size_t count_lines(const char *text);

/* That the scripted workers of all nodes have begun. */
size_t count_jobs(void);
void await_jobs(size_t count);
