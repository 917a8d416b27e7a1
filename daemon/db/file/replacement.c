#include "daemon/db/file/replacement.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/peers/peers.h"
#include "proto/base/paths.h"

/* A file of this name is whole, and is to become the database. */
#define READY_NAME "%s.replacement"

/* The others stop using the old file before it is touched. */
bool replacement_make(struct salvage *salvage, struct error *error)
{
    char ready[PATH_MAX];

    peers_state()->replacements++;
    notices_announce_everything();
    notices_settle();
    if (!path_format(ready, READY_NAME, salvage->path) || rename(salvage->new_path, ready) != 0)
        return fail(error, STATUS_FAILED, "cannot rename %s: %m", salvage->new_path);
    memcpy(salvage->new_path, ready, sizeof ready);
    return salvage_swap(salvage, error);
}

bool replacement_finish(const char *path, struct error *error)
{
    struct salvage salvage = {path, .is_ours = true};
    bool is_ready =
        path_format(salvage.new_path, READY_NAME, path) && access(salvage.new_path, F_OK) == 0;

    if (access(path, F_OK) == 0) {
        if (is_ready && !salvage_swap(&salvage, error))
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
