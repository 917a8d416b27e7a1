#include "daemon/cache/index_limit.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/settings/settings.h"
#include "proto/base/limits.h"

#define PART(sixty_fourths) ((int64_t)(settings.index_bytes / 64 * (sixty_fourths)))
#define STEP_BYTES MAX(PART(1), (int64_t)MIB / 4) /* of growth between two checks */

/* If resident memory is above HIGH_BYTES, the allowance is lowered to bring it to GOAL_BYTES. The
 * rest of index-size is for what may happen between two checks: a hash table that doubles, or a
 * sort in SQLite. */
#define HIGH_BYTES (PART(58) - 4 * (int64_t)MIB)
#define GOAL_BYTES (HIGH_BYTES - PART(3))

/* The range of the allowance. */
#define MOST_BYTES PART(53)
#define LEAST_BYTES PART(16) /* so that large requests in progress cannot empty the index */

static uint64_t allocated_at_check;
static int64_t withheld_bytes; /* how far the allowance is below MOST_BYTES */

/* Returns 0 if /proc cannot be read. */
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

/* Returns the new allowance. Below HIGH_BYTES it always rises a little, since malloc may be able to
 * use the gaps in its heaps again. */
static int64_t check_memory(int64_t allowed_bytes, int64_t held_bytes)
{
    int64_t resident_bytes = read_resident_bytes();

    if (resident_bytes <= HIGH_BYTES)
        return MAX(allowed_bytes + STEP_BYTES / 4, held_bytes + GOAL_BYTES - resident_bytes);
    malloc_trim(0);
    return held_bytes + GOAL_BYTES - read_resident_bytes();
}

size_t index_limit_bytes(size_t held_bytes, uint64_t allocated_bytes)
{
    if ((int64_t)(allocated_bytes - allocated_at_check) >= STEP_BYTES) {
        int64_t allowed_bytes = check_memory(MOST_BYTES - withheld_bytes, (int64_t)held_bytes);
        withheld_bytes = MOST_BYTES - MAX(MIN(allowed_bytes, MOST_BYTES), LEAST_BYTES);
        allocated_at_check = allocated_bytes;
    }
    return (size_t)MAX(MOST_BYTES - withheld_bytes, LEAST_BYTES);
}
