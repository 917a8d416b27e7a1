#include "daemon/db/file/file_swap.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/peers/peers.h"
#include "daemon/db/sqlite/db.h"
#include "proto/base/paths.h"

/* A file of this name is complete, and is to become the database. */
#define READY_NAME "%s.replacement"

static void name_aside(struct salvage *salvage)
{
    char stamp[32];
    struct tm utc;

    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    path_format(salvage->aside_path, "%s.damaged-%s", salvage->path, stamp);
    for (int number = 2; access(salvage->aside_path, F_OK) == 0; number++)
        path_format(salvage->aside_path, "%s.damaged-%s-%d", salvage->path, stamp, number);
}

/* The old write-ahead log is moved first, because SQLite would apply it to the new file. */
static bool swap_files(struct salvage *salvage, struct error *error)
{
    char log[PATH_MAX];
    char aside_log[PATH_MAX];
    struct stat status;

    name_aside(salvage);
    path_format(log, "%s-wal", salvage->path);
    path_format(aside_log, "%s-wal", salvage->aside_path);
    if (stat(salvage->path, &status) == 0 && chmod(salvage->new_path, status.st_mode) == 0 &&
        (rename(log, aside_log) == 0 || errno == ENOENT) &&
        rename(salvage->path, salvage->aside_path) == 0) {
        db_remove(salvage->path);
        if (rename(salvage->new_path, salvage->path) == 0)
            return true;
    }
    return fail(error, STATUS_FAILED, "cannot put %s in the place of the damaged %s: %m",
                salvage->new_path, salvage->path);
}

/* The other daemons are told to stop using the old file before it is touched. */
bool file_swap_make(struct salvage *salvage, struct error *error)
{
    char ready[PATH_MAX];

    peers_state()->replacements++;
    notices_note(NOTICE_EVERYTHING, 0);
    notices_announce();
    notices_confirm();
    if (!path_format(ready, READY_NAME, salvage->path) || rename(salvage->new_path, ready) != 0)
        return fail(error, STATUS_FAILED, "cannot rename %s: %m", salvage->new_path);
    memcpy(salvage->new_path, ready, sizeof ready);
    return swap_files(salvage, error);
}

bool file_swap_finish(const char *path, struct error *error)
{
    struct salvage salvage = {path, .is_ours = true};
    bool is_ready =
        path_format(salvage.new_path, READY_NAME, path) && access(salvage.new_path, F_OK) == 0;

    if (access(path, F_OK) == 0) {
        if (is_ready && !swap_files(&salvage, error))
            return false;
    } else if (is_ready || peers_exist()) {
        peers_state()->replacements++;
        db_remove(path);
        if (is_ready && rename(salvage.new_path, path) != 0)
            return fail(error, STATUS_FAILED, "cannot rename %s: %m", salvage.new_path);
    }
    if (is_ready)
        log_error("the database %s was damaged, and its interrupted salvage has been finished",
                  path);
    return true;
}
