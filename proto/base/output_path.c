#include "proto/base/output_path.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/paths.h"

#define MAX_LINKS 40 /* as Linux has it */

/* These are the first bytes of a database, of its write-ahead log and of that log's index. The
 * log's number has a flag in its last bit. */
#define DATABASE_MAGIC "SQLite format 3"
#define LOG_MAGIC 0x377f0682U
#define LOG_INDEX_VERSION 3007000U

enum content {
    CONTENT_OTHER, /* or there is no regular file */
    CONTENT_UNREADABLE,
    CONTENT_SQLITE
};

static enum content read_content(const char *path)
{
    char start[sizeof DATABASE_MAGIC] = {0};
    struct stat status;
    uint32_t number;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return CONTENT_OTHER;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t bytes = fd < 0 ? -1 : read(fd, start, sizeof start);
    if (fd >= 0)
        close(fd);
    if (bytes < 0)
        return CONTENT_UNREADABLE;
    memcpy(&number, start, sizeof number);
    return memcmp(start, DATABASE_MAGIC, sizeof start) == 0 ||
                   (be32toh(number) & ~1U) == LOG_MAGIC || number == LOG_INDEX_VERSION
               ? CONTENT_SQLITE
               : CONTENT_OTHER;
}

/* A database that is new or has a damaged header is known by its log. */
static bool is_database(const char *path)
{
    char log[PATH_MAX];

    return read_content(path) == CONTENT_SQLITE ||
           (path_format(log, "%s-wal", path) && access(log, F_OK) == 0);
}

static bool is_beside_database(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal", "-peers", ".lock"};
    size_t length = strlen(path);
    char database[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t stem = length - strlen(suffixes[i]);
        if (length > strlen(suffixes[i]) && strcmp(path + stem, suffixes[i]) == 0 &&
            path_format(database, "%.*s", (int)stem, path) && is_database(database))
            return true;
    }
    return false;
}

/* Replaces `path` with its target, and returns false if it is not a symbolic link. Unlike
 * realpath(), this also follows a link to a file that does not exist. */
static bool follow_link(char *path)
{
    char target[PATH_MAX];
    char next[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target - 1);

    if (length < 0)
        return false;
    target[length] = '\0';
    return (*target == '/' ? path_format(next, "%s", target) : path_beside(next, path, target)) &&
           path_format(path, "%s", next);
}

bool output_path_check(const char *path, struct error *error)
{
    char step[PATH_MAX];
    bool has_step = path_format(step, "%s", path);

    for (int i = 0; has_step && i <= MAX_LINKS; i++, has_step = follow_link(step))
        if (is_database(step) || is_beside_database(step))
            return fail(error, STATUS_INVALID,
                        "%.400s is a database or a part of one, so it stays; name another file",
                        path);
    return read_content(path) != CONTENT_UNREADABLE ||
           fail(error, STATUS_INVALID,
                "cannot write %.400s: it cannot be read, and may be a database", path);
}
