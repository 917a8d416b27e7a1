#include "client/cli/run/run_folder.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/run/variables.h"
#include "proto/base/paths.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void run_folder_remove(const char *path)
{
    static const char *const names[] = {RUN_CHOICES, RUN_LAUNCHER, RUN_COUNTERS, ""};
    char file[PATH_MAX];

    for (size_t i = 0; *path && i < COUNT_OF(names); i++)
        if (path_format(file, "%s/%s", path, names[i]))
            remove(file);
}

/* A run takes its lock before it makes the counters, so a folder without them may be a new one. */
static void remove_if_abandoned(const char *path)
{
    int folder = open(path, OPEN_FOLDER);
    struct stat status;

    if (folder < 0)
        return;
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
        faccessat(folder, RUN_COUNTERS, F_OK, 0) == 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
        run_folder_remove(path);
    close(folder);
}

/* Looks at the folders whose paths differ from `own` only after its last hyphen. */
static void remove_abandoned(const char *own)
{
    char pattern[PATH_MAX];
    glob_t found = {0};

    if (path_format(pattern, "%.*s-*", (int)(strrchr(own, '-') - own), own) &&
        glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove_if_abandoned(found.gl_pathv[i]);
    globfree(&found);
}

/* The name has a hash of the host's, since a shared file system may hide other hosts' locks. */
struct run_counters *run_folder_make(char *path, struct error *error)
{
    struct utsname host;
    char prefix[32];

    uname(&host);
    snprintf(prefix, sizeof prefix, "pretune-run-%08x",
             XXH32(host.nodename, strlen(host.nodename), 0));
    if (!path_make_temporary_folder(path, prefix, error))
        return NULL;
    remove_abandoned(path);
    int lock = open(path, OPEN_FOLDER);
    if (lock >= 0)
        flock(lock, LOCK_SH);
    return run_counters_create(path, error);
}
