#include "client/run/run_counters.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/run/variables.h"
#include "proto/base/paths.h"

#define MAX_PROBES 64
#define TAG_BITS 2

static struct run_counters *map(const char *folder, int flags)
{
    void *mapped = MAP_FAILED;
    char path[PATH_MAX];
    struct stat status;

    if (!path_format(path, "%s/" RUN_COUNTERS, folder))
        return NULL;
    int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return NULL;
    /* A write to a hole on a full disk would be a SIGBUS in the program. */
    errno = flags & O_CREAT ? posix_fallocate(fd, 0, sizeof(struct run_counters)) : 0;
    if (errno == 0 && fstat(fd, &status) == 0 && status.st_size == sizeof(struct run_counters))
        mapped = mmap(NULL, sizeof(struct run_counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}

struct run_counters *run_counters_open(const char *folder)
{
    return map(folder, 0);
}

struct run_counters *run_counters_create(const char *folder, struct error *error)
{
    struct run_counters *counters = map(folder, O_CREAT | O_EXCL);

    if (!counters)
        error_set(error, STATUS_FAILED, "cannot write in %s: %m", folder);
    return counters;
}

/* Gives the hash a tag in the table unless it has one; a tag of 0 only looks. Returns the tag that
 * it had, 0 if it had none, or `when_full` if there is no room for it. */
static unsigned tag_once(_Atomic uint64_t *table, uint64_t hash, unsigned tag, unsigned when_full)
{
    uint64_t mark = hash << TAG_BITS;

    for (size_t i = 0; i < MAX_PROBES; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&table[(hash + i) % RUN_COUNTERS_TABLE_SIZE], &found,
                                           tag ? mark | tag : 0))
            return 0;
        if ((found ^ mark) >> TAG_BITS == 0)
            return (unsigned)(found ^ mark);
    }
    return when_full;
}

bool run_counters_say_once(struct run_counters *counters, unsigned message)
{
    return !(atomic_fetch_or(&counters->said, 1U << message) & 1U << message);
}

bool run_counters_is_new(struct run_counters *counters, const char *text)
{
    return tag_once(counters->recorded, XXH3_64bits(text, strlen(text)), 1, 0) == 0;
}

enum claim run_counters_claim(struct run_counters *counters, uint64_t hash, enum claim claim)
{
    enum claim earlier = (enum claim)tag_once(counters->claims, hash, claim, CLAIM_FILE);

    return earlier == CLAIM_NONE ? claim : earlier;
}

int64_t run_counters_gained_us(const struct run_counters *counters, int gain)
{
    int ranks = gain == GAIN_OF_LAUNCH ? 1 : __builtin_popcountll(counters->ranks);

    return counters->gained_us[gain] / (ranks > 1 ? ranks : 1);
}
