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

/* PyTorch 2.11 has the same two rules built in, and applies them after it has built a plan. */
static const struct known_erratum {
    const char *start; /* how the problem's text starts */
    int rank;
    int64_t first_version;
    int64_t end_version; /* the first without the fault */
    Pretune__Candidate pattern;
} known[] = {
    {"conv_forward ", RANK_OF_3D, 90800, 91500,
     ENGINE(23, "a known erratum of cuDNN 9.8 to 9.14 for 3-D forward convolutions")},
    {"conv_backward_data ", RANK_OF_3D, 0, INT64_MAX,
     ENGINE(23, "a known erratum of cuDNN for 3-D data gradients")},
};

int64_t known_errata_cudnn_version(const char *text)
{
    int64_t number = 0;

    for (int part = 0; part < 3; part++) {
        char *end;
        number = 100 * number + (int64_t)(strtoull(text, &end, 10) % 1000);
        text = end + (*end == '.');
    }
    return number;
}

const Pretune__Candidate *known_errata_find(const char *problem, const char *cudnn_version)
{
    int64_t version = known_errata_cudnn_version(cudnn_version);
    struct problem parsed;
    struct error ignored;

    for (const struct known_erratum *rule = known; rule < known + COUNT_OF(known); rule++)
        if (version >= rule->first_version && version < rule->end_version &&
            strncmp(problem, rule->start, strlen(rule->start)) == 0 &&
            problem_parse(problem, &parsed, &ignored) &&
            parsed.graph.tensors[CONV_X].rank == rule->rank)
            return &rule->pattern;
    return NULL;
}
