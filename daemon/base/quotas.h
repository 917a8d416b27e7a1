/* What clients may have the daemon hold. One user gets at most three quarters of each kind, so that
 * there is always room for another. */
#ifndef DAEMON_BASE_QUOTAS_H
#define DAEMON_BASE_QUOTAS_H

#include <sys/types.h>

#include "proto/base/error.h"

#define USER_SHARE(limit) ((limit) / 4 * 3)

enum share {
    SHARE_PROBLEMS,
    SHARE_ACTIONS,
    SHARE_UPKEEP,
    SHARE_REQUEST_BYTES,
    /* These are only counted: daemon/serve/socket/connection_limits.c makes room where the others
     * refuse. */
    SHARE_CONNECTIONS,
    SHARE_BUFFER_BYTES,
    SHARE_COUNT
};

/* A user, who stays known as long as the daemon runs. */
struct account {
    uid_t uid;
    size_t held[SHARE_COUNT];
};

struct account *shares_account(uid_t uid);

/* Fails with STATUS_SHORTAGE, and names the limit. */
bool shares_check(const struct account *account, enum share kind, size_t amount,
                  struct error *error);

/* Neither checks. */
void shares_take(struct account *account, enum share kind, size_t amount);
void shares_return(struct account *account, enum share kind, size_t amount);

size_t shares_total(enum share kind);

#endif
