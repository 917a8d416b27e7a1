#include "proto/types/attention_uids.h"

#include "proto/types/attention.h"

/* PyTorch chooses the uids of the tensors that it passes. cudnn-frontend gives each other tensor,
 * virtual ones included, the lowest free uid as it makes them. So a constant or a scratch buffer
 * has the uid that is free after a certain number of others. */
#define NO_UID (-1)

static const struct {
    enum attention_role role;
    int64_t uid;
} chosen[] = {
    {ATTENTION_Q, 0},     {ATTENTION_K, 1},     {ATTENTION_V, 2},    {ATTENTION_O, 3},
    {ATTENTION_BIAS, 4},  {ATTENTION_SCALE, 5}, {ATTENTION_SEED, 6}, {ATTENTION_OFFSET, 7},
    {ATTENTION_STATS, 8}, {ATTENTION_DO, 9},    {ATTENTION_DQ, 10},  {ATTENTION_DK, 11},
    {ATTENTION_DV, 12},
};

struct numbering {
    struct graph *graph;
    int64_t next; /* all uids below it are taken */
};

static bool is_taken(const struct graph *graph, int64_t uid)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].uid == uid)
            return true;
    return false;
}

static int64_t take_free(struct numbering *numbering)
{
    while (is_taken(numbering->graph, numbering->next))
        numbering->next++;
    return numbering->next++;
}

static void skip(struct numbering *numbering, int count)
{
    while (count-- > 0)
        take_free(numbering);
}

/* Does nothing if the graph has no tensor with that role. */
static void number(struct numbering *numbering, enum attention_role role)
{
    int index = attention_index(numbering->graph, role);

    if (index >= 0)
        numbering->graph->tensors[index].uid = take_free(numbering);
}

/* The product of q and k comes first, then its scaled form, and then the sum with any bias. */
static int count_scores(const struct graph *graph)
{
    return 2 + (attention_index(graph, ATTENTION_BIAS) >= 0);
}

/* Two indices and their comparison come before the constant, and the masked scores after it. */
static void number_mask(struct numbering *numbering)
{
    if (!numbering->graph->operations[0].attention.causal)
        return;
    skip(numbering, 3);
    number(numbering, ATTENTION_MASKED);
    skip(numbering, 1);
}

static void number_forward(struct numbering *numbering)
{
    skip(numbering, count_scores(numbering->graph));
    number_mask(numbering);
    /* The softmax has six tensors and the statistics. Dropout's mask and its product follow. */
    skip(numbering, 6 + (attention_index(numbering->graph, ATTENTION_STATS) < 0) + 2);
    number(numbering, ATTENTION_KEEP_SCALE);
}

static void number_backward(struct numbering *numbering)
{
    const struct graph *graph = numbering->graph;
    bool has_dropout = attention_has_dropout(graph);
    bool is_grouped = graph->tensors[ATTENTION_K].dims[1] != graph->tensors[ATTENTION_Q].dims[1];

    if (has_dropout) {
        number(numbering, ATTENTION_KEEP_SCALE);
        number(numbering, ATTENTION_KEEP);
        skip(numbering, 3);
    } else {
        skip(numbering, 2);
        number(numbering, ATTENTION_KEEP);
    }
    number(numbering, ATTENTION_ROW_SUMS);
    skip(numbering, count_scores(graph) + 1);
    number_mask(numbering);
    /* These lead from the exponentials to dv and dk, and the last is the transposed k. */
    skip(numbering, 8 + 4 * has_dropout + 2 * is_grouped);
    number(numbering, ATTENTION_DQ_SUMS);
    number(numbering, ATTENTION_DBIAS);
}

void attention_uids_assign(struct graph *graph)
{
    struct numbering numbering = {graph, 1};

    for (int i = 0; i < graph->tensor_count; i++)
        graph->tensors[i].uid = NO_UID;
    for (size_t i = 0; i < COUNT_OF(chosen); i++) {
        int index = attention_index(graph, chosen[i].role);
        if (index >= 0)
            graph->tensors[index].uid = chosen[i].uid;
    }
    if (graph->operations[0].kind == OP_ATTENTION_BACKWARD)
        number_backward(&numbering);
    else
        number_forward(&numbering);
}
