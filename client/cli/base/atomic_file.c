#include "client/cli/base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/output_path.h"
#include "proto/base/paths.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"

/* A temporary file that is to replace another stays private until it is committed. */
bool atomic_file_open(struct atomic_file *file, const char *beside, struct error *error)
{
    mode_t mask = umask(0);
    struct stat old;

    umask(mask);
    int fd =
        path_beside(file->path, beside, ".pretune-XXXXXX") ? mkostemp(file->path, O_CLOEXEC) : -1;
    if (fd < 0)
        return fail(error, STATUS_INVALID, "cannot write %.400s: %m", beside);
    if (stat(beside, &old) != 0 || !S_ISREG(old.st_mode))
        fchmod(fd, 0666 & ~mask);
    file->stream = must(fdopen(fd, "w"));
    return true;
}

void atomic_file_discard(struct atomic_file *file)
{
    fclose(file->stream);
    unlink(file->path);
}

/* Returns false if `fd` may not have the ACL of `from` now. */
static bool copy_acl(int fd, const char *from)
{
    char acl[4096];
    ssize_t bytes = getxattr(from, ACL_ATTRIBUTE, acl, sizeof acl);

    if (bytes >= 0)
        return fsetxattr(fd, ACL_ATTRIBUTE, acl, (size_t)bytes, 0) == 0;
    bool has_none = errno == ENODATA || errno == ENOTSUP;
    fremovexattr(fd, ACL_ATTRIBUTE);
    return has_none;
}

/* Gives `fd` the owner and the permissions of the file `from`, if that exists. If it cannot have
 * the same group and ACL, the group's bits would apply to other people, so they are dropped. */
static void copy_access(int fd, const char *from)
{
    struct stat old;

    if (stat(from, &old) != 0)
        return;
    bool has_same_group =
        (fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, (uid_t)-1, old.st_gid) == 0) &&
        copy_acl(fd, from);
    fchmod(fd, old.st_mode & (has_same_group ? 0777 : 0707));
}

/* A caller may go on to delete the files that the new one replaces, so the new name has to be on
 * the disk too. */
static void sync_folder(const char *path)
{
    char folder[PATH_MAX];
    int fd = path_beside(folder, path, ".") ? open(folder, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    fsync(fd);
    close(fd);
}

bool atomic_file_commit(struct atomic_file *file, const char *path, struct error *error)
{
    copy_access(fileno(file->stream), path);
    if (fflush(file->stream) == 0 && !ferror(file->stream) && fsync(fileno(file->stream)) == 0 &&
        rename(file->path, path) == 0) {
        fclose(file->stream);
        sync_folder(path);
        return true;
    }
    error_set(error, STATUS_FAILED, "cannot write %.400s: %m", path);
    atomic_file_discard(file);
    return false;
}

static bool write_in_place(const char *path, atomic_file_writer *write, void *context,
                           struct error *error)
{
    FILE *stream = fopen(path, "we");
    bool ok = stream && write(context, stream, error);

    if (!stream)
        return fail(error, STATUS_INVALID, "cannot write %.400s: %m", path);
    bool failed = ferror(stream);
    if ((fclose(stream) != 0 || failed) && ok)
        return fail(error, STATUS_FAILED, "cannot write %.400s: %m", path);
    return ok;
}

bool atomic_file_write(const char *given, atomic_file_writer *write, void *context,
                       struct error *error)
{
    char real[PATH_MAX];
    struct stat status;
    struct atomic_file file;

    if (!given || strcmp(given, "-") == 0)
        return write(context, stdout, error);
    if (!output_path_check(given, error))
        return false;
    bool exists = stat(given, &status) == 0;
    const char *path = exists && realpath(given, real) ? real : given;
    if (exists && !S_ISREG(status.st_mode))
        return write_in_place(given, write, context, error);
    if (!atomic_file_open(&file, path, error))
        return false;
    if (write(context, file.stream, error))
        return atomic_file_commit(&file, path, error);
    atomic_file_discard(&file);
    return false;
}
