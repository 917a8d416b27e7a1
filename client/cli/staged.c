#include "client/cli/staged.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/memory.h"
#include "proto/paths.h"

bool staged_open(struct staged *staged, const char *beside, struct error *error)
{
    mode_t mask = umask(0);

    umask(mask);
    int fd = path_beside(staged->path, beside, ".pretune-XXXXXX")
                 ? mkostemp(staged->path, O_CLOEXEC)
                 : -1;
    if (fd < 0)
        return fail(error, STATUS_INVALID, "cannot write %.400s: %m", beside);
    fchmod(fd, 0666 & ~mask);
    staged->stream = must(fdopen(fd, "w"));
    return true;
}

void staged_discard(struct staged *staged)
{
    fclose(staged->stream);
    unlink(staged->path);
}

bool staged_commit(struct staged *staged, const char *path, struct error *error)
{
    if (fflush(staged->stream) == 0 && !ferror(staged->stream) &&
        fsync(fileno(staged->stream)) == 0 && rename(staged->path, path) == 0) {
        fclose(staged->stream);
        return true;
    }
    error_set(error, STATUS_FAILED, "cannot write %.400s: %m", path);
    staged_discard(staged);
    return false;
}

static bool write_in_place(const char *path, staged_writer *write, void *context,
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

/* Renaming would replace a device, a pipe or a link. */
bool staged_write(const char *given, staged_writer *write, void *context, struct error *error)
{
    char real[PATH_MAX];
    struct stat status;
    struct staged staged;

    if (!given || strcmp(given, "-") == 0)
        return write(context, stdout, error);
    bool exists = stat(given, &status) == 0;
    const char *path = exists && realpath(given, real) ? real : given;
    if (exists && !S_ISREG(status.st_mode))
        return write_in_place(given, write, context, error);
    if (!staged_open(&staged, path, error))
        return false;
    if (write(context, staged.stream, error))
        return staged_commit(&staged, path, error);
    staged_discard(&staged);
    return false;
}
