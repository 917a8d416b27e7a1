#include "client/gpu/runtime/kernel_cache.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/problem/topology.h"

#define KERNELS_KEY "kernel_cache"
#define UIDS_KEY "hash_of_uids"
#define KNOBS_MARK "\"knobChoices\":{"

/* One config's kernel comes in variants, as for channel counts that allow wider loads. */
#define MAX_VARIANTS 4

/* Of which uid each operation has at each of its ports. It fits a JSON number. */
static int64_t hash_uids(const struct graph *graph)
{
    int64_t uids[MAX_OPERATIONS * (MAX_INPUTS + MAX_OUTPUTS)];
    size_t count = 0;

    for (int i = 0; i < graph->operation_count; i++) {
        const struct operation *operation = &graph->operations[i];
        for (int port = 0; port < operation->input_count; port++)
            uids[count++] = graph->tensors[operation->inputs[port]].uid;
        for (int port = 0; port < operation->output_count; port++)
            uids[count++] = graph->tensors[operation->outputs[port]].uid;
    }
    return (int64_t)(XXH3_64bits(uids, count * sizeof uids[0]) >> 16);
}

ProtobufCBinaryData kernel_cache_usable(const struct graph *graph, ProtobufCBinaryData stored)
{
    char start[96];
    size_t length =
        (size_t)snprintf(start, sizeof start,
                         VERIFIED_KERNELS_START "\"" UIDS_KEY "\":%" PRId64 ",", hash_uids(graph));

    return stored.len > length && memcmp(stored.data, start, length) == 0
               ? stored
               : (ProtobufCBinaryData){0};
}

descriptor kernel_cache_open(struct descriptors *made, descriptor graph, ProtobufCBinaryData stored)
{
    descriptor cache = descriptor_new(made, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);

    if (stored.len > 0)
        descriptor_set_json(made, cache, CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION, stored);
    descriptor_link(made, cache, CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, graph);
    descriptor_finalize(made, cache, "setting up the kernel cache");
    return cache;
}

/* cuDNN takes the config in place of the values, and answers through their count. */
bool kernel_cache_holds(const struct descriptors *made, descriptor cache, descriptor config)
{
    struct error ignored;
    struct descriptors reader = {made->vendor, .error = &ignored, .failed = made->failed};

    return descriptor_get(&reader, cache, CUDNN_ATTR_KERNEL_CACHE_IS_ENGINECFG_KERNEL_CACHED,
                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &config) > 0;
}

/* A cache that was opened from JSON gives back that JSON and not what it has gained, so the two are
 * joined here. NULL if out of memory. */
static char *join(const struct graph *graph, ProtobufCBinaryData fresh, ProtobufCBinaryData earlier)
{
    json_t *joined =
        json_pack("{sbsI}", VERIFIED_KERNELS_KEY, true, UIDS_KEY, (json_int_t)hash_uids(graph));
    json_t *before =
        earlier.len > 0 ? json_loadb((const char *)earlier.data, earlier.len - 1, 0, NULL) : NULL;
    json_t *kernel;
    size_t index;

    json_object_update_new(joined, json_loads((const char *)fresh.data, 0, NULL));
    json_t *kernels = json_object_get(joined, KERNELS_KEY);
    json_array_foreach (json_object_get(before, KERNELS_KEY), index, kernel)
        if (json_array_size(kernels) < MAX_VARIANTS)
            json_array_append(kernels, kernel);
    char *text = json_dumps(joined, JSON_COMPACT);
    json_decref(joined);
    json_decref(before);
    return text;
}

/* cuDNN 9.19 reads back only the first half of a kernel's knobs, and then never finds it. Writing
 * them twice makes that half all of them. */
static char *repeat_knobs(const char *json)
{
    char *repeated = NULL;
    size_t bytes;
    FILE *out = open_memstream(&repeated, &bytes);

    if (!out)
        return NULL;
    for (const char *knobs; (knobs = strstr(json, KNOBS_MARK)); json = knobs) {
        knobs += strlen(KNOBS_MARK);
        int length = (int)strcspn(knobs, "}");
        fprintf(out, "%.*s%s", (int)(knobs - json) + length, json, length > 0 ? "," : "");
    }
    fputs(json, out);
    fclose(out);
    return repeated;
}

static ProtobufCBinaryData as_data(char *json)
{
    return (ProtobufCBinaryData){strlen(json) + 1, (uint8_t *)json};
}

static bool reads_back(struct descriptors *made, descriptor graph, descriptor config, char *json)
{
    made->failed = false;
    return json && kernel_cache_holds(made, kernel_cache_open(made, graph, as_data(json)), config);
}

bool kernel_cache_store(struct descriptors *made, const struct graph *graph, descriptor described,
                        descriptor config, ProtobufCBinaryData fresh, ProtobufCBinaryData earlier,
                        ProtobufCBinaryData *stored)
{
    char *plain = join(graph, fresh, kernel_cache_usable(graph, earlier));
    char *repeated = plain ? repeat_knobs(plain) : NULL;

    if (!plain)
        return fail(made->error, STATUS_SHORTAGE, "out of memory");
    bool needs_repeats = !reads_back(made, described, config, plain) &&
                         reads_back(made, described, config, repeated);
    *stored = as_data(needs_repeats ? repeated : plain);
    free(needs_repeats ? plain : repeated);
    return true;
}
