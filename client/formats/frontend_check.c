#include "client/formats/frontend_check.h"

#include <stdio.h>
#include <string.h>

#define USE_LOG "; use cuDNN's own log"

#define GRAPH_KEYS \
    " context nodes tensors json_version cudnn_backend_version cudnn_frontend_version gid tag "
#define CONTEXT_KEYS                                                        \
    " name compute_data_type intermediate_data_type io_data_type sm_count " \
    "is_dynamic_shape_enabled is_override_shape_enabled "
#define TENSOR_KEYS                                                                      \
    " name uid uid_assigned data_type dim stride alignment is_virtual is_pass_by_value " \
    "pass_by_value reordering_type "
#define NODE_KEYS " name tag compute_data_type inputs outputs "

static bool check_keys(json_t *object, const char *what, const char *known, const char *more,
                       struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        char word[64];
        snprintf(word, sizeof word, " %.60s ", key);
        if (strchr(key, ' ') || (!strstr(known, word) && !strstr(more, word)))
            return fail(error, STATUS_UNSUPPORTED, "%s has \"%.60s\", which no problem has" USE_LOG,
                        what, key);
    }
    return true;
}

bool frontend_check_node(json_t *node, const char *known, struct error *error)
{
    return check_keys(node, "a node", NODE_KEYS, known, error);
}

static bool check_version(const json_t *graph, struct error *error)
{
    const char *version = json_string_value(json_object_get(graph, "json_version"));

    return !version || strcmp(version, "1.0") == 0 || strcmp(version, "2.0") == 0 ||
           fail(error, STATUS_UNSUPPORTED,
                "the graph's JSON is of version %.20s, and only 1.0 and 2.0 are read" USE_LOG,
                version);
}

static bool check_context(json_t *context, struct error *error)
{
    if (json_integer_value(json_object_get(context, "sm_count")) > 0)
        return fail(error, STATUS_UNSUPPORTED, "no problem has a target number of SMs");
    if (json_is_true(json_object_get(context, "is_override_shape_enabled")))
        return fail(error, STATUS_UNSUPPORTED,
                    "no problem has sizes that are overridden when it runs");
    return check_keys(context, "the context", CONTEXT_KEYS, "", error);
}

static bool check_tensor(json_t *tensor, struct error *error)
{
    const char *reordering = json_string_value(json_object_get(tensor, "reordering_type"));

    if (reordering && strcmp(reordering, "NONE") != 0)
        return fail(error, STATUS_UNSUPPORTED, "no problem has a reordered tensor" USE_LOG);
    return check_keys(tensor, "a tensor", TENSOR_KEYS, "", error);
}

/* Version 1.0 has an object of them, and version 2.0 an array. */
static bool check_tensors(json_t *tensors, struct error *error)
{
    const char *name;
    json_t *tensor;
    size_t i;

    json_object_foreach (tensors, name, tensor)
        if (!check_tensor(tensor, error))
            return false;
    json_array_foreach (tensors, i, tensor)
        if (!check_tensor(tensor, error))
            return false;
    return true;
}

/* Adds the names at the ports to `seen`, and returns one that was there already, or NULL. With
 * `only_unnamed` it looks at the empty name alone. */
static const char *find_repeated(json_t *ports, json_t *seen, bool only_unnamed)
{
    const char *port;
    json_t *reference;

    json_object_foreach (ports, port, reference) {
        const char *name = json_string_value(reference);
        if (!name || (only_unnamed && *name))
            continue;
        if (json_object_get(seen, name))
            return name;
        json_object_set(seen, name, json_true());
    }
    return NULL;
}

/* Only a pointwise node has any use for one tensor at two inputs. */
static const char *find_repeated_input(json_t *node)
{
    const char *tag = json_string_value(json_object_get(node, "tag"));
    json_t *seen = json_object();
    const char *name = tag && strcmp(tag, "POINTWISE") == 0
                           ? NULL
                           : find_repeated(json_object_get(node, "inputs"), seen, false);

    json_decref(seen);
    return name;
}

/* Version 1.0 refers to tensors by their names, and writes only one of those that share a name. */
static bool check_names(json_t *nodes, struct error *error)
{
    json_t *seen = json_object();
    const char *name = NULL;

    for (size_t i = 0; !name && i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        name = find_repeated(json_object_get(node, "inputs"), seen, true);
        name = name ? name : find_repeated(json_object_get(node, "outputs"), seen, false);
        name = name ? name : find_repeated_input(node);
    }
    json_decref(seen);
    if (name && !*name)
        return fail(error, STATUS_UNSUPPORTED,
                    "several tensors have no name, so the JSON has merged them" USE_LOG);
    return !name ||
           fail(error, STATUS_UNSUPPORTED,
                "several tensors are named '%.60s', so the JSON has merged them" USE_LOG, name);
}

bool frontend_check(json_t *graph, struct error *error)
{
    return check_version(graph, error) && check_keys(graph, "the graph", GRAPH_KEYS, "", error) &&
           check_context(json_object_get(graph, "context"), error) &&
           check_tensors(json_object_get(graph, "tensors"), error) &&
           check_names(json_object_get(graph, "nodes"), error);
}
