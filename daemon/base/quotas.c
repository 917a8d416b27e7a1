#include "daemon/base/quotas.h"

#include "proto/base/limits.h"
#include "proto/base/memory.h"

static const struct {
    size_t limit;
    const char *what;
} kinds[] = {
    [QUOTA_PROBLEMS] = {MAX_PENDING_PROBLEMS, "problems in progress"},
    [QUOTA_ACTIONS] = {MAX_PENDING_ACTIONS, "actions in progress"},
    [QUOTA_ADMIN_REQUESTS] = {MAX_PENDING_ADMIN_REQUESTS, "such requests in progress"},
    [QUOTA_REQUEST_BYTES] = {MAX_PENDING_BYTES, "bytes of requests in progress"},
};

static struct account *accounts;
static size_t totals[QUOTA_COUNT];

struct account *quotas_account(uid_t uid)
{
    struct account *account;

    HASH_FIND(hh, accounts, &uid, sizeof uid, account);
    if (!account) {
        account = NEW(struct account);
        account->uid = uid;
        HASH_ADD(hh, accounts, uid, sizeof uid, account);
    }
    return account;
}

bool quotas_check(const struct account *account, enum quota kind, size_t amount,
                  struct error *error)
{
    size_t limit = kinds[kind].limit;
    size_t user_limit = USER_QUOTA(limit);

    if (account->held[kind] + amount > user_limit)
        return fail(error, STATUS_SHORTAGE, "uid %u has one user's limit of %zu %s", account->uid,
                    user_limit, kinds[kind].what);
    return totals[kind] + amount <= limit ||
           fail(error, STATUS_SHORTAGE, "the daemon has its limit of %zu %s", limit,
                kinds[kind].what);
}

void quotas_take(struct account *account, enum quota kind, size_t amount)
{
    account->held[kind] += amount;
    totals[kind] += amount;
}

void quotas_return(struct account *account, enum quota kind, size_t amount)
{
    account->held[kind] -= amount;
    totals[kind] -= amount;
}

size_t quotas_total(enum quota kind)
{
    return totals[kind];
}
