/* set-checksums DATABASE [SQL]
 *
 * Runs the SQL, and then makes the checksums and the copies agree with the rows. A test that edits
 * the database with this gets rows that the daemon takes for its own, where plain SQL makes damage.
 */
#include <stdio.h>

#include "proto/storage/checksums.h"

int main(int argc, char **argv)
{
    const char *const steps[] = {
        "BEGIN IMMEDIATE",
        argc > 2 ? argv[2] : "",
        CHECKSUMS_DELETE_COPIES,
        CHECKSUMS_SET_ENVIRONMENTS,
        CHECKSUMS_SET_BANS,
        CHECKSUMS_SET_ENTRIES,
        "COMMIT",
    };
    sqlite3 *db;

    checksums_install();
    int code = sqlite3_open_v2(argc > 1 ? argv[1] : "", &db, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_busy_timeout(db, 5000);
    for (size_t i = 0; code == SQLITE_OK && i < sizeof steps / sizeof steps[0]; i++)
        code = sqlite3_exec(db, steps[i], NULL, NULL, NULL);
    if (code != SQLITE_OK)
        fprintf(stderr, "set-checksums: %s\n", sqlite3_errmsg(db));
    sqlite3_close(db);
    return code != SQLITE_OK;
}
