/* The table of families, and what the next version of a kernel of ours does to stored candidates.
 */
#include "daemon/policy/family_versions.h"
#include "proto/problem/problem.h"
#include "tests/unit/helpers.h"

static uint32_t versions_ahead;

/* mk/tests.mk has the daemon's calls of family_find() come here. */
const struct family *__real_family_find(const char *name);
const struct family *__wrap_family_find(const char *name);

const struct family *__wrap_family_find(const char *name)
{
    static struct family next;
    const struct family *family = __real_family_find(name);

    if (!family || versions_ahead == 0)
        return family;
    next = *family;
    next.version += versions_ahead;
    return &next;
}

static Pretune__Candidate made_now(const struct family *family, Pretune__Outcome outcome)
{
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;

    candidate.family = (char *)family->name;
    candidate.family_version = family->version;
    candidate.outcome = outcome;
    return candidate;
}

Test(family_versions, each_row_has_a_name_of_its_own_and_a_version)
{
    for (const struct family *const *family = family_table; *family; family++)
        cr_expect(family_find((*family)->name) == *family && (*family)->version >= 1);
    cr_expect_null(family_find("no such family"));
}

Test(family_versions, only_a_fault_of_our_own_replaced_kernel_is_forgiven)
{
    Pretune__Candidate fault = made_now(&norm_family, OUTCOME_BANNED);
    Pretune__Candidate operators = made_now(&norm_family, OUTCOME_EXCLUDED);
    Pretune__Candidate librarys = made_now(&cudnn_family, OUTCOME_BANNED);

    cr_expect(!family_versions_end_ban(&fault));
    versions_ahead = 1;
    cr_expect(family_versions_end_ban(&fault));
    cr_expect(!family_versions_end_ban(&operators) && !family_versions_end_ban(&librarys));
    fault.family_version += 2;
    cr_expect(!family_versions_end_ban(&fault), "a later version's fault may be this one's too");
}

Test(family_versions, only_a_time_of_our_own_changed_kernel_is_void)
{
    Pretune__Candidate ours = made_now(&copy_family, OUTCOME_RANKED);
    Pretune__Candidate librarys = made_now(&cublaslt_family, OUTCOME_RANKED);

    ours.standing = librarys.standing = 1;
    ours.time_us = librarys.time_us = 5;
    cr_expect(!family_versions_invalidate_time(&ours));
    versions_ahead = 1;
    cr_expect(family_versions_invalidate_time(&ours) &&
              !family_versions_invalidate_time(&librarys));
    cr_expect(family_versions_differ(&librarys), "it is still tried again");
    ours.time_us = 0;
    cr_expect(!family_versions_invalidate_time(&ours));
}

Test(family_versions, an_entry_that_names_no_family_has_the_width_of_the_first_release)
{
    const struct {
        char *type;
        uint64_t width;
    } cases[] = {{"conv_forward", 1}, {"batchnorm_inference", 2}, {"matmul", 2},
                 {"transpose", 3},    {"legacy_conv_forward", 1}, {"graph", 1}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Pretune__Entry entry = PRETUNE__ENTRY__INIT;
        entry.type = cases[i].type;
        cr_expect_eq(family_versions_width(&entry), cases[i].width, "%s", entry.type);
    }
}
