#include "daemon/policy/errata.h"

#include <ctype.h>
#include <pthread.h>
#include <strings.h>
#include <sys/stat.h>

#include "daemon/base/json_file.h"
#include "daemon/base/log.h"
#include "proto/base/memory.h"
#include "proto/families/family_table.h"
#include "proto/problem/known_errata.h"
#include "proto/problem/problem.h"
#include "proto/result/candidate.h"
#include "proto/result/cudnn_knobs.h"
#include "proto/rewrites/rewrite.h"
#include "proto/types/conv.h"
#include "proto/wire/message.h"

#define ANY (-1)
#define SHAPE_RANK 4

struct erratum {
    int kind; /* an operation_kind, or ANY for all but plain convolutions and products */
    json_int_t first_version;
    json_int_t end_version;          /* the first without the fault, or ANY */
    int64_t input_shape[SHAPE_RANK]; /* N, C, H, W */
    int64_t filter_shape[SHAPE_RANK];
    Pretune__Candidate *pattern;
};

static struct errata in_effect;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static bool is_a_name(const char *text)
{
    const char *end = text;

    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return end > text && !*end;
}

static int kind_of(const char *operation)
{
    static const char *const names[] = {[OP_CONV_FORWARD] = "ConvFwd",
                                        [OP_CONV_BACKWARD_DATA] = "ConvBwdData",
                                        [OP_CONV_BACKWARD_FILTER] = "ConvBwdFilter",
                                        [OP_MATMUL] = "Matmul"};

    for (size_t kind = 0; kind < COUNT_OF(names); kind++)
        if (strcasecmp(operation, names[kind]) == 0)
            return (int)kind;
    return ANY;
}

/* Reads a number after a prefix, as in "eng5", and returns what follows it or NULL. */
static const char *read_tagged(const char *text, const char *prefix, int64_t *number)
{
    size_t length = strlen(prefix);
    char *end = NULL;

    if (text && strncasecmp(text, prefix, length) == 0)
        *number = strtoll(text + length, &end, 10);
    return end && end != text + length ? end : NULL;
}

static bool read_engine(const json_t *engine, Pretune__Candidate *pattern, struct error *error)
{
    const char *rest = read_tagged(json_string_value(engine), "eng", &pattern->algo_id);

    if (json_is_integer(engine))
        pattern->algo_id = json_integer_value(engine);
    return json_is_integer(engine) || (rest && !*rest) ||
           fail(error, STATUS_INVALID, "\"engine\" must be a number such as 5, or \"eng5\"");
}

static bool read_knobs(const json_t *knobs, Pretune__Candidate *pattern, struct error *error)
{
    bool ok = !knobs || json_is_array(knobs);

    for (size_t i = 0; ok && i < json_array_size(knobs); i++) {
        Pretune__Knob *knob = NEW(Pretune__Knob);
        char name[32];
        int64_t number = 0;
        pretune__knob__init(knob);
        const char *rest = read_tagged(json_string_value(json_array_get(knobs, i)), "k", &number);
        rest = read_tagged(rest, "=", &knob->value);
        ok = rest && !*rest;
        cudnn_knob_write_name((unsigned)number, name, sizeof name);
        knob->name = must_strdup(name);
        APPEND(pattern->knobs, pattern->n_knobs) = knob;
    }
    return ok ||
           fail(error, STATUS_INVALID, "\"knob\" must be a list such as [\"k2=4\", \"k3=0\"]");
}

static bool read_shape(json_t *shape, const char *format, int64_t *dims, struct error *error)
{
    json_int_t v[SHAPE_RANK] = {ANY, ANY, ANY, ANY};

    if (shape && json_unpack(shape, "[IIII!]", &v[0], &v[1], &v[2], &v[3]) != 0)
        return fail(error, STATUS_INVALID, "a shape must be four numbers, with -1 for any size");
    bool channels_last = format && strcasecmp(format, "NHWC") == 0;
    if (shape && !channels_last && (!format || strcasecmp(format, "NCHW") != 0))
        return fail(error, STATUS_INVALID,
                    "\"input_shape\" needs a \"shape_format\", NCHW or NHWC");
    for (int d = 0; d < SHAPE_RANK; d++)
        dims[d] = v[channels_last ? (int[]){0, 3, 1, 2}[d] : d];
    return true;
}

static bool read_rule(json_t *object, struct errata *errata, struct error *error)
{
    json_t *engine, *knobs = NULL, *input = NULL, *filter = NULL;
    const char *operation, *id = NULL, *format = NULL;
    struct erratum rule = {.end_version = ANY};
    json_error_t flaw;
    char reason[128];

    if (json_unpack_ex(object, &flaw, 0, "{ss so s?s s?o s?I s?I s?o s?o s?s}", "operation",
                       &operation, "engine", &engine, "rule_id", &id, "knob", &knobs,
                       "cudnn_version_start", &rule.first_version, "cudnn_version_end",
                       &rule.end_version, "input_shape", &input, "filter_shape", &filter,
                       "shape_format", &format) != 0)
        return fail(error, STATUS_INVALID, "%s", flaw.text);
    if (!is_a_name(operation))
        return fail(error, STATUS_INVALID, "\"%.60s\" is no operation, such as \"ConvFwd\"",
                    operation);
    struct error printable;
    error_set(&printable, STATUS_OK, "%.80s", id ? id : "");
    snprintf(reason, sizeof reason, "errata rule %zu%s%.80s", errata->count + 1, id ? ", " : "",
             printable.message);
    rule.kind = kind_of(operation);
    if (rule.kind == ANY)
        log_info("%s is for %.60s, and holds for every fused, pooling, attention and captured "
                 "graph",
                 reason, operation);
    rule.pattern = NEW(Pretune__Candidate);
    pretune__candidate__init(rule.pattern);
    rule.pattern->family = must_strdup(cudnn_family.name);
    rule.pattern->outcome = OUTCOME_EXCLUDED;
    rule.pattern->reason = must_strdup(reason);
    bool ok = read_engine(engine, rule.pattern, error) && read_knobs(knobs, rule.pattern, error) &&
              read_shape(input, format, rule.input_shape, error) &&
              read_shape(filter, "NCHW", rule.filter_shape, error);
    APPEND(errata->rules, errata->count) = rule;
    return ok;
}

bool errata_read(const char *path, struct errata *errata, struct error *error)
{
    struct stat status;
    json_error_t flaw;

    if (stat(path, &status) == 0 && (uint64_t)status.st_size > MAX_ERRATA_BYTES)
        return fail(error, STATUS_INVALID, "the errata file %s is over the limit of %s", path,
                    text_size(MAX_ERRATA_BYTES).text);
    json_t *file = json_file_load(path, &flaw);
    if (!file && flaw.line > 0)
        return fail(error, STATUS_INVALID, "%s:%d: %s", path, flaw.line, flaw.text);
    if (!file)
        return fail(error, STATUS_INVALID, "cannot read the errata file %s: %s", path, flaw.text);

    json_t *list = json_object_get(file, "rules");
    bool ok = json_is_array(list) ||
              fail(error, STATUS_INVALID, "%s is no errata file: it has no list \"rules\"", path);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = read_rule(json_array_get(list, i), errata, error) ||
             fail(error, STATUS_INVALID, "%s: rule %zu: %s", path, i + 1, error->message);
    json_decref(file);
    if (ok)
        log_info("%s has %zu errata", path, errata->count);
    return ok;
}

void errata_free(struct errata *errata)
{
    for (size_t i = 0; i < errata->count; i++)
        message_free(errata->rules[i].pattern);
    free(errata->rules);
}

void errata_swap(struct errata *errata)
{
    struct errata old = in_effect;

    pthread_rwlock_wrlock(&lock);
    in_effect = *errata;
    pthread_rwlock_unlock(&lock);
    *errata = old;
}

/* A 3-D convolution is compared by its first four sizes. */
static bool has_shape(const struct tensor *tensor, const int64_t *shape)
{
    for (int d = 0; d < SHAPE_RANK; d++)
        if (shape[d] != ANY && shape[d] != tensor->dims[d])
            return false;
    return true;
}

/* cudnn-frontend names a graph of several operations by joining theirs, in an order that is its
 * caller's. So a rule for any such graph is taken to be for all. */
static bool applies_to(const struct erratum *rule, const struct graph *graph)
{
    if (graph->captured || graph->operation_count > 1 ||
        !operation_is_product(graph->operations[0].kind))
        return rule->kind == ANY;
    return rule->kind == (int)graph->operations[0].kind &&
           (rule->kind == OP_MATMUL || (has_shape(&graph->tensors[CONV_X], rule->input_shape) &&
                                        has_shape(&graph->tensors[CONV_W], rule->filter_shape)));
}

static void add_patterns(const struct graph *graph, int64_t version, struct candidates *patterns)
{
    for (size_t i = 0; i < in_effect.count; i++) {
        const struct erratum *rule = &in_effect.rules[i];
        if (version >= rule->first_version &&
            (rule->end_version < 0 || version < rule->end_version) && applies_to(rule, graph))
            APPEND(patterns->items, patterns->count) = must(message_copy(&rule->pattern->base));
    }
}

static void add_knob(Pretune__Candidate *pattern, const char *name, int64_t value)
{
    Pretune__Knob *knob = APPEND(pattern->knobs, pattern->n_knobs) = NEW(Pretune__Knob);

    pretune__knob__init(knob);
    knob->name = must_strdup(name);
    knob->value = value;
}

/* A rule for an inner problem's engine excludes the rewrites that run it. */
static void add_patterns_of_rewrite(const struct graph *graph, int kind, int64_t version,
                                    struct candidates *patterns)
{
    size_t first = patterns->count;
    struct rewrite rewrite;
    struct problem inner;

    if (rewrite_of(graph, kind, &rewrite) &&
        problem_parse(rewrite.inner.text, &inner, &(struct error){0}))
        add_patterns(&inner.graph, version, patterns);
    for (size_t i = first; i < patterns->count; i++) {
        Pretune__Candidate *pattern = patterns->items[i];
        add_knob(pattern, INNER_FAMILY_KNOB, INNER_CUDNN);
        add_knob(pattern, INNER_ALGO_KNOB, pattern->algo_id);
        pattern->algo_id = kind;
        free(pattern->family);
        pattern->family = must_strdup(rewrite_family.name);
    }
}

bool errata_are_in_effect(void)
{
    pthread_rwlock_rdlock(&lock);
    bool any = in_effect.count > 0;
    pthread_rwlock_unlock(&lock);
    return any;
}

void errata_add_patterns(const char *problem, const Pretune__Environment *environment,
                         struct candidates *patterns)
{
    const Pretune__Candidate *known;
    struct problem parsed;
    struct error ignored;

    for (size_t cursor = 0; (known = known_errata_next(problem, environment, &cursor));)
        APPEND(patterns->items, patterns->count) = must(message_copy(&known->base));
    pthread_rwlock_rdlock(&lock);
    if (in_effect.count > 0 && problem_parse(problem, &parsed, &ignored)) {
        int64_t version = known_errata_version(environment->cudnn_version);
        add_patterns(&parsed.graph, version, patterns);
        for (int kind = supports_rewrites(&parsed) ? 0 : REWRITE_KIND_COUNT;
             kind < REWRITE_KIND_COUNT; kind++)
            add_patterns_of_rewrite(&parsed.graph, kind, version, patterns);
    }
    pthread_rwlock_unlock(&lock);
}
