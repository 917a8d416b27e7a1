#include "daemon/settings/default_paths.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "proto/wire/worker_link.h"

#define DB_NAME "cache.db"
#define SYSTEM_DB "/var/lib/pretune/" DB_NAME

static char user_socket[PATH_MAX];
static char user_db[PATH_MAX];

static bool is_system_daemon(void)
{
    const struct passwd *account = getpwnam(SERVICE_ACCOUNT);

    return geteuid() == 0 || (account && account->pw_uid == geteuid());
}

const char *default_paths_socket(void)
{
    if (is_system_daemon())
        return SYSTEM_SOCKET;
    path_of_user_socket(user_socket);
    return user_socket;
}

const char *default_paths_config(bool on_demand)
{
    static char path[PATH_MAX];
    const char *folder = path_from_environment("XDG_CONFIG_HOME");
    const char *home = path_from_environment("HOME");

    if (is_system_daemon() && !on_demand)
        return SYSTEM_CONFIG;
    if (folder)
        path_format(path, "%s/pretune/pretune.conf", folder);
    else if (home)
        path_format(path, "%s/.config/pretune/pretune.conf", home);
    return folder || home ? path : NULL;
}

/* After su, or in a container, HOME may be another user's folder that this user cannot search. */
bool default_paths_config_is_absent(const char *path)
{
    return access(path, F_OK) != 0 && (errno != EACCES || strcmp(path, SYSTEM_CONFIG) != 0);
}

/* The path is found only once, since an upgrade removes the running daemon's own file. */
const char *default_paths_worker(void)
{
    static char path[PATH_MAX];

    return *path || path_beside_program(path, WORKER_PROGRAM) ? path : WORKER_PROGRAM;
}

/* Says whether the default database is the system's. A daemon that root starts on demand uses it
 * only if there is no service account, whose database it would be, and no XDG_STATE_HOME. */
static bool has_system_db(bool on_demand)
{
    if (on_demand)
        return geteuid() == 0 && !getpwnam(SERVICE_ACCOUNT) &&
               !path_from_environment("XDG_STATE_HOME");
    return is_system_daemon();
}

const char *default_paths_local_db(void)
{
    static char path[PATH_MAX];

    path_of_local_state(path, DB_NAME);
    return path;
}

const char *default_paths_db(bool on_demand)
{
    if (has_system_db(on_demand))
        return SYSTEM_DB;
    path_of_user_state(user_db, DB_NAME);
    return user_db;
}

bool default_paths_make_folder(const char *path, struct error *error)
{
    return (strcmp(path, user_socket) != 0 && strcmp(path, user_db) != 0 &&
            strcmp(path, default_paths_local_db()) != 0) ||
           path_make_own_folder(path, error);
}
