/* Preloaded, it fails SQLite's calls while a file of the fault's name is in the test's folder. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int has_fault(const char *name, int cause)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", getenv("PRETUNE_TEST_FOLDER"), name);
    if (access(path, F_OK) != 0)
        return 0;
    errno = cause;
    return 1;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    if (has_fault("full", ENOSPC) || has_fault("writes fail", EIO))
        return -1;
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    return has_fault("reads fail", EIO) ? -1 : syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int fdatasync(int fildes)
{
    return has_fault("syncs fail", EIO) ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

int fsync(int fd)
{
    return has_fault("syncs fail", EIO) ? -1 : (int)syscall(SYS_fsync, fd);
}
