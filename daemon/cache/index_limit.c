#include "daemon/cache/index_limit.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/settings/settings.h"
#include "proto/base/limits.h"

#define PART(sixty_fourths) ((int64_t)(settings.index_bytes / 64 * (sixty_fourths)))
#define STEP_BYTES MAX(PART(1), (int64_t)MIB / 4) /* of growth between two looks */

/* Resident memory past which the daemon acts, and that it then aims for. The rest is for what comes
 * between two looks: a hash table that doubles, and SQLite's sorting. */
#define HIGH_BYTES (PART(58) - 4 * (int64_t)MIB)
#define GOAL_BYTES (HIGH_BYTES - PART(3))

#define MOST_BYTES PART(53)  /* of the allowance */
#define LEAST_BYTES PART(16) /* so that large requests in progress cannot empty the index */

static int64_t grown_bytes; /* since the last look */
static int64_t withheld_bytes;

/* 0 if the kernel does not say. */
static int64_t read_resident_bytes(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    const char *pages = read(fd, text, sizeof text - 1) > 0 ? strchrnul(text, ' ') : "";
    close(fd);
    return strtoll(pages, NULL, 10) * getpagesize();
}

/* What was withheld comes back a little at a time, since the gaps may have become of use again. */
static int64_t look(int64_t allowed_bytes, int64_t held_bytes)
{
    int64_t resident_bytes = read_resident_bytes();

    if (resident_bytes <= HIGH_BYTES)
        return MAX(allowed_bytes + STEP_BYTES / 4, held_bytes + GOAL_BYTES - resident_bytes);
    malloc_trim(0);
    return held_bytes + GOAL_BYTES - read_resident_bytes();
}

void index_limit_note_growth(size_t added_bytes)
{
    grown_bytes += (int64_t)added_bytes;
}

size_t index_limit_bytes(size_t held_bytes)
{
    if (grown_bytes >= STEP_BYTES) {
        int64_t allowed_bytes = look(MOST_BYTES - withheld_bytes, (int64_t)held_bytes);
        withheld_bytes = MOST_BYTES - MAX(MIN(allowed_bytes, MOST_BYTES), LEAST_BYTES);
        grown_bytes = 0;
    }
    return (size_t)MAX(MOST_BYTES - withheld_bytes, LEAST_BYTES);
}
