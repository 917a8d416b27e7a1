/* This module counts what clients make the daemon hold, such as problems in progress, for each user
 * and in total. Each kind has a total limit, from proto/base/limits.h. One user gets at most three
 * quarters of it, so that there is always room for another user. It runs on the loop. */
#pragma once

#include <sys/types.h>
#include <uthash.h>

#include "proto/base/error.h"

#define USER_QUOTA(limit) ((limit) / 4 * 3)

enum quota {
    QUOTA_PROBLEMS,
    QUOTA_ACTIONS,
    QUOTA_ADMIN_REQUESTS,
    QUOTA_REQUEST_BYTES,
    /* These two are counted, but may not be passed to quotas_check(). Past their limits
     * daemon/serve/socket/connection_limits.c closes connections instead of refusing requests. */
    QUOTA_CONNECTIONS,
    QUOTA_BUFFER_BYTES,
    QUOTA_COUNT
};

/* What the clients of one user hold. */
struct account {
    uid_t uid;
    size_t held[QUOTA_COUNT];
    UT_hash_handle hh;
};

/* Returns the user's account, which is made at first use and is never freed. */
struct account *quotas_account(uid_t uid);

/* Says whether the account may take `amount` more. If not, the error is STATUS_SHORTAGE and names
 * the limit. */
bool quotas_check(const struct account *account, enum quota kind, size_t amount,
                  struct error *error);

/* These add to and subtract from what the account holds, without checking any limit. */
void quotas_take(struct account *account, enum quota kind, size_t amount);
void quotas_return(struct account *account, enum quota kind, size_t amount);

/* Returns the sum over all accounts. */
size_t quotas_total(enum quota kind);
