#include "proto/problem/key.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_read.h"
#include "proto/problem/attention_match.h"
#include "proto/problem/type_match.h"
#include "proto/types/attention.h"

/* A GPU does about this many multiplications in the time in which it moves a byte. */
#define PRODUCTS_PER_BYTE 100

static double cost_of(const struct graph *graph)
{
    return graph_product_count(graph) + PRODUCTS_PER_BYTE * (double)graph_buffer_bytes(graph);
}

static bool read_named(const char *line, struct problem_key *key, struct error *error)
{
    struct problem_text text;
    struct problem problem;

    if (!problem_parse(line, &problem, error))
        return false;
    key->type = problem.type;
    key->has_empty_tensor = graph_has_empty_tensor(&problem.graph);
    key->has_empty_output = key->has_empty_tensor && graph_has_empty_outputs(&problem.graph);
    key->is_opaque = attention_has_dropout(&problem.graph);
    key->is_attention = attention_is(&problem.graph);
    key->is_nondeterministic = attention_is_nondeterministic(&problem.graph);
    key->dynamic = problem.graph.dynamic;
    key->multiplies_f32 = graph_multiplies_f32(&problem.graph);
    key->cost = key->is_opaque ? 0 : cost_of(&problem.graph);
    problem_format(&problem, &text);
    key->canonical = strdup(text.text);
    *text.text = '\0';
    if (!graph_same_tensors(&problem.graph, &problem.exact))
        problem_format_exact(problem.type, &problem.exact, &text);
    key->exact = strdup(text.text);
    return true;
}

static bool read_captured(const char *json, struct problem_key *key, struct error *error)
{
    json_t *descriptors = captured_parse(json, error);
    struct problem_text named;
    struct graph graph;

    if (!descriptors)
        return false;
    struct node *node = captured_to_node(descriptors);
    key->is_opaque = !cudnn_read(node, &graph);
    bool is_named = key->is_opaque ? attention_match(node, &named) : type_match(&graph, &named);
    node_release(node);
    if (is_named) {
        json_decref(descriptors);
        return read_named(named.text, key, error);
    }
    key->type = problem_type_find(CAPTURED_TYPE, error);
    key->dynamic = graph.dynamic;
    key->multiplies_f32 = graph_multiplies_f32(&graph);
    key->cost = key->is_opaque ? 0 : cost_of(&graph);
    key->exact = captured_format(descriptors);
    captured_renumber(descriptors);
    key->canonical = captured_format(descriptors);
    json_decref(descriptors);
    if (key->exact && key->canonical && strcmp(key->exact, key->canonical) == 0)
        *key->exact = '\0';
    return true;
}

bool key_read(const char *line, struct problem_key *key, struct error *error)
{
    const char *json = captured_in_line(line);

    *key = (struct problem_key){0};
    if (!(json ? read_captured(json, key, error) : read_named(line, key, error)))
        return false;
    if (key->canonical && key->exact)
        return true;
    key_free(key);
    return fail(error, STATUS_SHORTAGE, "out of memory");
}

void key_free(struct problem_key *key)
{
    free(key->canonical);
    free(key->exact);
    *key = (struct problem_key){0};
}

bool key_copy(const struct problem_key *key, struct problem_key *copy)
{
    *copy = *key;
    copy->canonical = strdup(key->canonical);
    copy->exact = strdup(key->exact);
    if (copy->canonical && copy->exact)
        return true;
    key_free(copy);
    return false;
}

const char *key_line(const struct problem_key *key)
{
    return *key->exact ? key->exact : key->canonical;
}

uint32_t key_hash(const char *canonical)
{
    return (uint32_t)XXH3_64bits(canonical, strlen(canonical));
}

int key_compare_hashes(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}
