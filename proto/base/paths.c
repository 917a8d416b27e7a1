#include "proto/base/paths.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

bool path_format(char *path, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length >= 0 && length < PATH_MAX;
}

bool path_absolute(char *path, const char *given)
{
    char folder[PATH_MAX];

    if (*given == '/')
        return path_format(path, "%s", given);
    return getcwd(folder, sizeof folder) && path_format(path, "%s/%s", folder, given);
}

bool path_beside(char *path, const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');

    return path_format(path, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
}

bool path_beside_program(char *path, const char *name)
{
    char program[PATH_MAX];

    return realpath("/proc/self/exe", program) && path_beside(path, program, name);
}

bool path_make_parents(const char *path, mode_t mode, struct error *error)
{
    char folder[PATH_MAX];

    if (!path_format(folder, "%s", path))
        return fail(error, STATUS_INVALID, "a path is too long");
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, mode) != 0 && errno != EEXIST)
            return fail(error, STATUS_FAILED, "cannot make the folder %s: %m", folder);
        *slash = '/';
    }
    return true;
}

bool path_make_own_folder(const char *path, struct error *error)
{
    char folder[PATH_MAX];
    struct stat status;

    if (!path_make_parents(path, S_IRWXU, error))
        return false;
    path_beside(folder, path, "");
    folder[strlen(folder) - 1] = '\0';
    return (lstat(folder, &status) == 0 && status.st_uid == geteuid()) ||
           fail(error, STATUS_DENIED, "%s belongs to another user; name another place", folder);
}

const char *path_from_environment(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value ? value : NULL;
}

bool path_make_temporary_folder(char *path, const char *prefix, struct error *error)
{
    const char *parents[] = {path_from_environment("TMPDIR"), "/tmp", "/dev/shm"};

    for (size_t i = 0; i < COUNT_OF(parents); i++)
        if (parents[i] && *parents[i] == '/' && strlen(parents[i]) < 64 &&
            path_format(path, "%s/%s-XXXXXX", parents[i], prefix) && mkdtemp(path))
            return true;
    *path = '\0';
    return fail(error, STATUS_FAILED, "cannot make a folder in /tmp: %m; set TMPDIR");
}

/* A daemon has its job's GPUs and dies with it, so each job under a scheduler has its own. */
static void name_user_socket(char *name, size_t size)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    const char *job = NULL;

    for (size_t i = 0; !job && i < COUNT_OF(variables); i++)
        job = path_from_environment(variables[i]);
    if (job)
        snprintf(name, size, "job-%.*s.sock", (int)MIN(strcspn(job, "/"), 32), job);
    else
        snprintf(name, size, "pretune.sock");
}

bool path_of_user_socket(char *path)
{
    const char *runtime = path_from_environment("XDG_RUNTIME_DIR");
    char name[48];

    name_user_socket(name, sizeof name);
    /* A job inherits the variable from a login on another host. */
    if (runtime && access(runtime, W_OK) == 0)
        return path_format(path, "%s/pretune/%s", runtime, name);
    return path_format(path, "/tmp/pretune-%u/%s", geteuid(), name);
}

bool path_of_local_state(char *path, const char *name)
{
    return path_format(path, "/var/tmp/pretune-%u/%s", geteuid(), name);
}

bool path_of_user_state(char *path, const char *name)
{
    const char *state = path_from_environment("XDG_STATE_HOME");
    const char *home = path_from_environment("HOME");

    if (state)
        return path_format(path, "%s/pretune/%s", state, name);
    if (home && access(home, W_OK) == 0 && !path_network_of(home))
        return path_format(path, "%s/.local/state/pretune/%s", home, name);
    return path_of_local_state(path, name);
}

bool path_to_socket_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof address->sun_path)
        return fail(error, STATUS_INVALID, "a socket's path takes 1 to %zu bytes, not %zu: %s",
                    sizeof address->sun_path - 1, length, path);
    memcpy(address->sun_path, path, length);
    return true;
}

bool device_name_at(const char *visible, unsigned ordinal, char *name, size_t size)
{
    if (!visible)
        return snprintf(name, size, "%u", ordinal) > 0;
    for (; ordinal > 0; ordinal--) {
        visible = strchr(visible, ',');
        if (!visible)
            return false;
        visible++;
    }
    visible += strspn(visible, " ");
    snprintf(name, size, "%.*s", (int)strcspn(visible, ", "), visible);
    return *name && *name != '-';
}

const char *path_network_of(const char *folder)
{
    static const struct {
        unsigned magic;
        const char *name;
    } networks[] = {{NFS_SUPER_MAGIC, "NFS"},  {SMB2_SUPER_MAGIC, "SMB"},
                    {CIFS_SUPER_MAGIC, "SMB"}, {CEPH_SUPER_MAGIC, "Ceph"},
                    {0x0bd00bd0, "Lustre"},    {0x47504653, "GPFS"},
                    {0x19830326, "BeeGFS"}};
    struct statfs filesystem;
    bool known = statfs(folder, &filesystem) == 0;

    for (size_t i = 0; known && i < COUNT_OF(networks); i++)
        if ((unsigned)filesystem.f_type == networks[i].magic)
            return networks[i].name;
    return NULL;
}
