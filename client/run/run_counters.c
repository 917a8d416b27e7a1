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

static struct tally *map(const char *folder, int flags)
{
    void *mapped = MAP_FAILED;
    char path[PATH_MAX];
    struct stat status;

    if (!path_format(path, "%s/" RUN_TALLY, folder))
        return NULL;
    int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return NULL;
    /* A write to a hole on a full disk would be a SIGBUS in the program. */
    errno = flags & O_CREAT ? posix_fallocate(fd, 0, sizeof(struct tally)) : 0;
    if (errno == 0 && fstat(fd, &status) == 0 && status.st_size == sizeof(struct tally))
        mapped = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}

struct tally *tally_open(const char *folder)
{
    return map(folder, 0);
}

struct tally *tally_create(const char *folder, struct error *error)
{
    struct tally *tally = map(folder, O_CREAT | O_EXCL);

    if (!tally)
        error_set(error, STATUS_FAILED, "cannot write in %s: %m", folder);
    return tally;
}

/* Gives the hash a tag unless it has one. Returns the one that it had, or 0, or else `when_full`.
 */
static unsigned tag_once(_Atomic uint64_t *slots, uint64_t hash, unsigned tag, unsigned when_full)
{
    uint64_t mark = hash << TAG_BITS;

    for (size_t i = 0; i < MAX_PROBES; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&slots[(hash + i) % TALLY_SLOTS], &found,
                                           tag ? mark | tag : 0))
            return 0;
        if ((found ^ mark) >> TAG_BITS == 0)
            return (unsigned)(found ^ mark);
    }
    return when_full;
}

bool tally_is_new(struct tally *tally, const char *text)
{
    return tag_once(tally->recorded, XXH3_64bits(text, strlen(text)), 1, 0) == 0;
}

enum claim tally_claim(struct tally *tally, uint64_t hash, enum claim claim)
{
    enum claim earlier = (enum claim)tag_once(tally->claims, hash, claim, CLAIM_FILE);

    return earlier == CLAIM_NONE ? claim : earlier;
}

int64_t tally_gained_us(const struct tally *tally, int gain)
{
    int ranks = gain == GAIN_OF_LAUNCH ? 1 : __builtin_popcountll(tally->ranks);

    return tally->gained_us[gain] / (ranks > 1 ? ranks : 1);
}
