#include "client/cli/selection.h"

#include "client/cli/lists.h"
#include "proto/filter.h"
#include "proto/key.h"
#include "proto/memory.h"
#include "proto/topology.h"

/* A dynamic problem's kernel caches go with it. */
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
    lists_free(&list);
    if (!is_whole)
        return fail(error, STATUS_INVALID, "%.400s cannot be read whole, so nothing was done",
                    options->list);
    return filter->n_problems <= MAX_FILTER_PROBLEMS ||
           fail(error, STATUS_INVALID, "--list takes at most %d problems", MAX_FILTER_PROBLEMS);
}

bool selection_read(struct selection *selection, const struct options *options, const char *build,
                    struct error *error)
{
    Pretune__Filter *filter = &selection->filter;
    const struct problem_type *type =
        options->type ? problem_type_find(options->type, error) : NULL;
    bool is_folder = build && strchr(build, '/');

    pretune__filter__init(filter);
    if ((options->type && !type) ||
        (is_folder && !libraries_in_folder(build, &selection->libraries, error)))
        return false;
    if (type)
        filter->type = (char *)type->name;
    if (options->gpu)
        filter->gpu = (char *)options->gpu;
    if (build)
        filter->build = is_folder ? selection->libraries.cudnn_id : (char *)build;
    filter->without_plans = options->no_plans;
    return !options->list || read_list(filter, options, error);
}

void selection_free(struct selection *selection)
{
    free(selection->filter.problems);
}
