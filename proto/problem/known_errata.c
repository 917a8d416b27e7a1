#include "proto/problem/known_errata.h"

#include <stdlib.h>
#include <string.h>

#include "proto/problem/problem.h"
#include "proto/types/conv.h"

#define RANK_OF_3D 5

#define ENGINE(index, why)                                                         \
    {                                                                              \
        PROTOBUF_C_MESSAGE_INIT(&pretune__candidate__descriptor),                  \
            .family = "cudnn", .algo_id = (index), .algo = "cudnn_engine_" #index, \
            .outcome = OUTCOME_EXCLUDED, .reason = (why),                          \
    }

#define CALLS_BAD_KERNEL \
    "a known erratum of cuDNN from 9.23 with cuBLASLt before 13.6.1 on compute capability 12.0"

/* PyTorch has rules for the same engines built in, and applies them after it has built a plan. Each
 * end is the first version without the fault. A 0 leaves that condition out. */
static const struct known_erratum {
    const char *start; /* how the problem's text starts */
    Pretune__Candidate pattern;
    int rank;
    uint32_t compute_capability;
    int64_t first_version;
    int64_t end_version;
    int64_t cublaslt_end_version;
} known[] = {
    {"conv_forward ",
     ENGINE(23, "a known erratum of cuDNN 9.8 to 9.14 for 3-D forward convolutions"),
     .rank = RANK_OF_3D, .first_version = 90800, .end_version = 91500},
    {"conv_backward_data ", ENGINE(23, "a known erratum of cuDNN for 3-D data gradients"),
     .rank = RANK_OF_3D},
    {"conv_forward ", ENGINE(5, "a known erratum of cuDNN 9.23 on compute capability 8.6"),
     .compute_capability = 86, .first_version = 92301, .end_version = 92400},
    {"conv_forward ", ENGINE(58, CALLS_BAD_KERNEL), .compute_capability = 120,
     .first_version = 92300, .cublaslt_end_version = 130601},
    {"conv_backward_data ", ENGINE(63, CALLS_BAD_KERNEL), .compute_capability = 120,
     .first_version = 92300, .cublaslt_end_version = 130601},
    {"conv_backward_filter ", ENGINE(63, CALLS_BAD_KERNEL), .compute_capability = 120,
     .first_version = 92300, .cublaslt_end_version = 130601},
};

int64_t known_errata_version(const char *text)
{
    int64_t number = 0;

    for (int part = 0; part < 3; part++) {
        char *end;
        number = 100 * number + (int64_t)(strtoull(text, &end, 10) % 1000);
        text = end + (*end == '.');
    }
    return number;
}

static bool is_before(int64_t version, int64_t end)
{
    return end == 0 || version < end;
}

static bool holds_in(const struct known_erratum *rule, const Pretune__Environment *environment)
{
    int64_t version = known_errata_version(environment->cudnn_version);

    return version >= rule->first_version && is_before(version, rule->end_version) &&
           is_before(known_errata_version(environment->cublaslt_version),
                     rule->cublaslt_end_version) &&
           (!rule->compute_capability ||
            rule->compute_capability == environment->compute_capability);
}

static bool holds_for(const struct known_erratum *rule, const char *problem)
{
    struct problem parsed;
    struct error ignored;

    return strncmp(problem, rule->start, strlen(rule->start)) == 0 &&
           (!rule->rank || (problem_parse(problem, &parsed, &ignored) &&
                            parsed.graph.tensors[CONV_X].rank == rule->rank));
}

const Pretune__Candidate *known_errata_next(const char *problem,
                                            const Pretune__Environment *environment, size_t *cursor)
{
    while (*cursor < COUNT_OF(known)) {
        const struct known_erratum *rule = &known[(*cursor)++];
        if (holds_in(rule, environment) && holds_for(rule, problem))
            return &rule->pattern;
    }
    return NULL;
}
