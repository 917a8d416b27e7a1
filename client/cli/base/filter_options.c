#include "client/cli/base/filter_options.h"

#include "client/cli/base/cli.h"
#include "client/formats/lists.h"
#include "client/lib/call.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/problem/topology.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

/* Adds the problem's hash. A dynamic problem's kernel caches are keyed by its topology, so that is
 * added too. */
static void add_problem(Pretune__Filter *filter, const char *line)
{
    struct problem_key key;
    struct error ignored;

    if (!key_read(line, &key, &ignored))
        return;
    filter->problems[filter->n_problems++] = filter_hash(key.canonical);
    if (key.dynamic) {
        char *topology = must(topology_of(key.canonical));
        filter->problems[filter->n_problems++] = filter_hash(topology);
        free(topology);
    }
    key_free(&key);
}

static bool read_list(Pretune__Filter *filter, const struct options *options, struct error *error)
{
    struct problem_list list = {0};

    lists_read(&list, (char *const *)&options->list, 1, options->format);
    filter->has_problems = true;
    filter->problems = NEW_ARRAY(uint64_t, 2 * list.count);
    for (size_t i = 0; i < list.count; i++)
        add_problem(filter, list.items[i]->text);
    qsort(filter->problems, filter->n_problems, sizeof(uint64_t), filter_compare_hashes);
    bool is_whole = list.bad_count == 0;
    problem_list_free(&list);
    if (!is_whole)
        return fail(error, STATUS_INVALID, "%.400s cannot be read whole, so nothing was done",
                    options->list);
    return filter->n_problems <= MAX_FILTER_PROBLEMS ||
           fail(error, STATUS_INVALID, "--list takes at most %d problems", MAX_FILTER_PROBLEMS);
}

bool filter_options_read(struct filter_options *narrowing, const struct options *options,
                         const char *build, struct error *error)
{
    Pretune__Filter *filter = &narrowing->filter;
    const struct problem_type *type =
        options->type ? problem_type_find(options->type, error) : NULL;
    bool is_folder = build && strchr(build, '/');

    pretune__filter__init(filter);
    if ((options->type && !type) ||
        (is_folder && !libraries_in_folder(build, &narrowing->libraries, error)))
        return false;
    if (type)
        filter->type = (char *)type->name;
    if (options->gpu)
        filter->gpu = (char *)options->gpu;
    if (build)
        filter->build = is_folder ? narrowing->libraries.cudnn_id : (char *)build;
    filter->without_plans = options->no_plans;
    return !options->list || read_list(filter, options, error);
}

/* Narrows the filter to the model of the GPU that --device names, since equal GPUs share their
 * entries and counts. */
static bool read_device(struct filter_options *narrowing, pretune_client *client,
                        const pretune_request *asked, struct error *error)
{
    Pretune__IdentifyRequest body = PRETUNE__IDENTIFY_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct call call;

    if (!call_set_up(&call, client, asked, error))
        return false;
    body.device = call.query.device;
    request.body_case = PRETUNE__REQUEST__BODY_IDENTIFY;
    request.identify = &body;
    Pretune__Response *response =
        client_call(client, &request, PRETUNE__RESPONSE__BODY_IDENTIFIED, error);
    if (!response)
        return false;
    snprintf(narrowing->gpu, sizeof narrowing->gpu, "%s", response->identified->gpu);
    narrowing->filter.gpu = narrowing->gpu;
    narrowing->filter.whole_gpu = true;
    message_free(response);
    return true;
}

bool filter_options_resolve(struct filter_options *narrowing, const struct options *options,
                            struct error *error)
{
    bool names_files = options->libs || options->python;

    if (!filter_options_read(narrowing, options, options->build, error))
        return false;
    if (!names_files && !options->request.device)
        return true;
    pretune_client *client = cli_open(options, error);
    if (client && names_files) {
        narrowing->libraries = client->libraries;
        narrowing->filter.build = narrowing->libraries.cudnn_id;
    }
    bool ok = client && (!options->request.device ||
                         read_device(narrowing, client, &options->request, error));
    pretune_client_close(client);
    return ok;
}

void filter_options_free(struct filter_options *narrowing)
{
    free(narrowing->filter.problems);
}
