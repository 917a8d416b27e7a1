/* What the processes of a run agree on. */
#include "client/run/run_counters.h"
#include "tests/unit/helpers.h"

static struct run_counters counters;

Test(counters, the_first_claim_holds_and_looking_makes_none)
{
    const uint64_t hashes[] = {0, 7, 7 + RUN_COUNTERS_TABLE_SIZE, 7 + 2 * RUN_COUNTERS_TABLE_SIZE,
                               UINT64_MAX};

    for (size_t i = 0; i < COUNT_OF(hashes); i++) {
        enum claim first = i % 2 ? CLAIM_FILE : CLAIM_LIBRARY;
        enum claim second = i % 2 ? CLAIM_LIBRARY : CLAIM_FILE;
        cr_expect_eq(run_counters_claim(&counters, hashes[i], CLAIM_NONE), CLAIM_NONE);
        cr_expect_eq(run_counters_claim(&counters, hashes[i], first), first);
        cr_expect_eq(run_counters_claim(&counters, hashes[i], second), first);
        cr_expect_eq(run_counters_claim(&counters, hashes[i], CLAIM_NONE), first);
    }
}

Test(counters, a_full_table_leaves_new_keys_to_the_file)
{
    for (uint64_t hash = 0; hash < RUN_COUNTERS_TABLE_SIZE; hash++)
        run_counters_claim(&counters, hash, CLAIM_LIBRARY);
    cr_expect_eq(run_counters_claim(&counters, RUN_COUNTERS_TABLE_SIZE, CLAIM_LIBRARY), CLAIM_FILE);
    cr_expect_eq(run_counters_claim(&counters, 5, CLAIM_FILE), CLAIM_LIBRARY);
}
