/* What clients may have the daemon hold. One user gets at most three quarters of each kind, so that
 * there is always room for another. */
#pragma once

#include <sys/types.h>

#include "proto/base/error.h"

#define USER_QUOTA(limit) ((limit) / 4 * 3)

enum quota {
    QUOTA_PROBLEMS,
    QUOTA_ACTIONS,
    QUOTA_ADMIN_REQUESTS,
    QUOTA_REQUEST_BYTES,
    /* These are only counted: daemon/serve/socket/connection_limits.c makes room where the others
     * refuse. */
    QUOTA_CONNECTIONS,
    QUOTA_BUFFER_BYTES,
    QUOTA_COUNT
};

/* A user, who stays known as long as the daemon runs. */
struct account {
    uid_t uid;
    size_t held[QUOTA_COUNT];
};

struct account *quotas_account(uid_t uid);

/* Fails with STATUS_SHORTAGE, and names the limit. */
bool quotas_check(const struct account *account, enum quota kind, size_t amount,
                  struct error *error);

/* Neither checks. */
void quotas_take(struct account *account, enum quota kind, size_t amount);
void quotas_return(struct account *account, enum quota kind, size_t amount);

size_t quotas_total(enum quota kind);
