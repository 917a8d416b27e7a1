/* Changing a node's database behind its daemon's back. */
#pragma once

#include "tests/support/harness.h"

/* That of the node in use. */
static inline const char *database_path(void)
{
    return sql("SELECT file FROM pragma_database_list");
}

/* Runs the statements, and sets the checksums to match. With sql(), a change to an environment, an
 * entry, a candidate or a ban counts as damage. */
static inline void sql_with_checksums(const char *statements)
{
    assert_exit(RUN(in_build("tests/set-checksums"), database_path(), statements), 0);
}
