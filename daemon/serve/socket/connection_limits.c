#include "daemon/serve/socket/connection_limits.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "proto/base/limits.h"
#include "proto/base/text.h"

#define RESERVED_DESCRIPTORS 512 /* for workers, imports, the database and the tier */

static size_t most_connections;

void connection_limits_start(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur =
        MIN(limit.rlim_max, MAX(limit.rlim_cur, MAX_CONNECTIONS + RESERVED_DESCRIPTORS));
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    most_connections =
        MIN(limit.rlim_cur - MIN(limit.rlim_cur / 2, RESERVED_DESCRIPTORS), MAX_CONNECTIONS);
}

/* An idle connection goes first, since the client library opens it again unnoticed. Of those that
 * wait for an answer, the newest loses the least. */
static bool is_cheaper_to_close(const struct connection *a, const struct connection *b)
{
    if (!a->exchanges != !b->exchanges)
        return !a->exchanges;
    return a->exchanges ? a->last_request > b->last_request : a->last_request < b->last_request;
}

static bool is_larger(const struct connection *a, const struct connection *b)
{
    return a->buffer_bytes > b->buffer_bytes;
}

/* Returns the first connection, in the order of `is_before`, of the user who holds the most of that
 * kind. */
static struct connection *find_of_top_user(struct connection *connections, enum quota kind,
                                           bool (*is_before)(const struct connection *a,
                                                             const struct connection *b))
{
    struct connection *found = connections;

    for (struct connection *other = connections; other; other = other->next) {
        size_t held = other->account->held[kind];
        size_t most = found->account->held[kind];
        if (held > most || (held == most && is_before(other, found)))
            found = other;
    }
    return found;
}

struct connection *connection_limits_find_excess(struct connection *connections,
                                                 struct error *error)
{
    if (quotas_total(QUOTA_CONNECTIONS) > most_connections) {
        error_set(error, STATUS_SHORTAGE,
                  "the daemon has its limit of %zu connections, and closes one of the user with "
                  "the most",
                  most_connections);
        return find_of_top_user(connections, QUOTA_CONNECTIONS, is_cheaper_to_close);
    }
    if (quotas_total(QUOTA_BUFFER_BYTES) > MAX_BUFFERED_BYTES) {
        error_set(error, STATUS_SHORTAGE,
                  "the daemon holds its limit of %s of unfinished requests and unread responses, "
                  "and closes a connection of the user with the most",
                  text_size(MAX_BUFFERED_BYTES).text);
        return find_of_top_user(connections, QUOTA_BUFFER_BYTES, is_larger);
    }
    return NULL;
}
