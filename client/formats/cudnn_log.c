/* This is the format of cuDNN's log of API calls. It gathers lines into records (cudnn_record.h),
 * and passes each finished record to the handler for its function. The handlers read a plain
 * convolution from one record (cudnn_conv.h), and any other graph from the calls that built it
 * (cudnn_replay.h).
 *
 * The graphs that cuDNN itself builds for the legacy API are logged under other functions, and so
 * are not read twice. */
#include <fnmatch.h>
#include <sys/param.h>

#include "client/formats/cudnn_conv.h"
#include "client/formats/cudnn_replay.h"
#include "client/formats/format.h"
#include "proto/base/memory.h"
#include "proto/problem/capture.h"

#define HEADER "! CuDNN (v"
#define OPERATION_GRAPH "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR"
#define MAX_SOURCES 32
#define MAX_WAITING 256

struct log;
typedef void handler(struct log *log, const struct cudnn_record *record, struct findings *findings);

/* The record that one process is writing. A launcher may put each rank's name before its lines and
 * mix the ranks line by line, so several records are open at once, one for each prefix. */
struct log_source {
    bool is_open;
    char prefix[64];
    handler *handle; /* NULL if the record is of no use */
    struct cudnn_record *record;
};

/* A graph after cudnnBackendFinalize(). An incomplete one waits for the visualization record that
 * follows. */
struct finalized_graph {
    struct node *graph;
    size_t line;
    uint64_t key;
};

struct log {
    struct log_source sources[MAX_SOURCES];
    size_t source_count;
    struct log_source *latest;
    struct cudnn_replay replay;
    struct recent waiting; /* of struct finalized_graph, by thread */
    bool has_finalized_graph;
};

static void on_create(struct log *log, const struct cudnn_record *record, struct findings *findings)
{
    (void)findings;
    cudnn_replay_create(&log->replay, record);
}

static void on_set(struct log *log, const struct cudnn_record *record, struct findings *findings)
{
    (void)findings;
    cudnn_replay_set(&log->replay, record);
}

static void release_waiting(void *waiting)
{
    node_release(((struct finalized_graph *)waiting)->graph);
    free(waiting);
}

/* Reports the graph's problem, and releases the graph. If the graph is NULL, `error` must hold the
 * cause. */
static void report(struct finalized_graph *finalized, struct error *error,
                   struct findings *findings)
{
    char *line = NULL;

    if (finalized->graph && cudnn_replay_is_incomplete(finalized->graph))
        error_set(error, STATUS_UNSUPPORTED, CUDNN_REPLAY_UNPRINTED);
    else if (finalized->graph)
        line = capture_graph(finalized->graph, error);
    if (line)
        findings_add(findings, finalized->line, line);
    else
        findings_refuse(findings, finalized->line, finalized->key, error);
    free(line);
    node_release(finalized->graph);
    finalized->graph = NULL;
}

static void on_graph(struct log *log, const struct cudnn_record *record, struct findings *findings)
{
    const struct field *printed = field_find(record->fields, "descriptor");
    struct problem_text conv;
    struct error ignored;
    struct error error;
    struct finalized_graph finalized = {cudnn_replay_finalize(&log->replay, record, &error),
                                        record->line, field_key(printed)};

    log->has_finalized_graph = true;
    if (cudnn_conv_graph(printed, &conv, &ignored)) {
        findings_add(findings, record->line, conv.text);
        node_release(finalized.graph);
    } else if (cudnn_replay_is_incomplete(finalized.graph)) {
        recent_put(&log->waiting, record->thread,
                   memcpy(NEW(struct finalized_graph), &finalized, sizeof finalized));
    } else {
        report(&finalized, &error, findings);
    }
}

/* A call logs one record with its arguments, and then one with its status. A graph that is still
 * waiting by then has had no visualization. */
static void on_finalize(struct log *log, const struct cudnn_record *record,
                        struct findings *findings)
{
    struct finalized_graph *waiting = recent_get(&log->waiting, record->thread);
    struct error error;

    if (waiting && waiting->graph)
        report(waiting, &error, findings);
    if (field_is(field_find(record->fields, "descriptor"), OPERATION_GRAPH))
        on_graph(log, record, findings);
    else
        node_release(cudnn_replay_finalize(&log->replay, record, &error));
}

static void on_visualize(struct log *log, const struct cudnn_record *record,
                         struct findings *findings)
{
    struct finalized_graph *waiting = recent_get(&log->waiting, record->thread);
    struct error error;

    if (!waiting || !waiting->graph)
        return;
    waiting->graph = cudnn_replay_complete(waiting->graph, &log->replay, record);
    report(waiting, &error, findings);
}

/* Reads the graph of a plan that is executed. The tail of a long log has only these calls, and not
 * those that built the graphs. */
static void on_execute(struct log *log, const struct cudnn_record *record,
                       struct findings *findings)
{
    const struct field *config = field_find(field_find(record->fields, "executionPlan"), "engcfg");
    const struct field *printed = field_find(field_find(config, "engine"), "opGraph");
    struct problem_text line;
    struct error error;

    if (!field_next(printed, NULL) || !findings_is_new(findings, field_key(printed)))
        return;
    if (cudnn_conv_graph(printed, &line, &error))
        findings_add(findings, record->line, line.text);
    else if (!log->has_finalized_graph)
        findings_refuse(findings, record->line, field_key(printed), &error);
}

static void on_legacy(struct log *log, const struct cudnn_record *record, struct findings *findings)
{
    const struct field *call = record->fields;
    enum operation_kind kind = strstr(call->name, "BackwardData")     ? OP_CONV_BACKWARD_DATA
                               : strstr(call->name, "BackwardFilter") ? OP_CONV_BACKWARD_FILTER
                                                                      : OP_CONV_FORWARD;
    uint64_t key = kind;
    struct problem_text line;
    struct error error;

    (void)log;
    /* Pointers, the algo and the math type differ between the calls for one convolution. */
    for (const struct field *each = call + 1; each->depth > 0; each++)
        if (*each->value == '[')
            key += recent_key(each->value, recent_key(each->name, 0));
    if (key == kind)
        return;
    if (cudnn_conv_legacy(call, kind, &line, &error))
        findings_add(findings, record->line, line.text);
    else
        findings_refuse(findings, record->line, key, &error);
}

static handler *handler_of(const char *function)
{
    static const struct {
        const char *pattern;
        handler *handle;
    } handlers[] = {
        {"cudnnBackendCreateDescriptor", on_create},
        {"cudnnBackendSetAttribute", on_set},
        {"cudnnBackendFinalize", on_finalize},
        {"cudnnBackendFinalizeGraphVisualize", on_visualize},
        {"cudnnBackendExecute", on_execute},
        {"cudnn*ConvolutionForward*", on_legacy},
        {"cudnn*ConvolutionBackwardData*", on_legacy},
        {"cudnn*ConvolutionBackwardFilter*", on_legacy},
        {"cudnnConvolutionBiasActivationForward", on_legacy},
    };

    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (fnmatch(handlers[i].pattern, function, 0) == 0)
            return handlers[i].handle;
    return NULL;
}

static void end_record(struct log *log, struct log_source *source, struct findings *findings)
{
    const struct cudnn_record *record = source->record;
    struct error error;

    if (source->is_open && source->handle && record->is_too_long) {
        error_set(&error, STATUS_INVALID, "the record is longer than the limit of %s or %d lines",
                  text_size(MAX_LOG_RECORD_BYTES).text, CUDNN_RECORD_MAX_FIELDS);
        findings_refuse(findings, record->line, field_key(record->fields), &error);
    } else if (source->is_open && source->handle) {
        source->handle(log, record, findings);
    }
    source->is_open = false;
}

/* Returns the source whose open record has the line's prefix, or NULL. */
static struct log_source *source_of(struct log *log, const char *line, size_t prefix_length)
{
    size_t length = MIN(prefix_length, sizeof log->sources->prefix - 1);

    for (struct log_source *each = log->sources; each < log->sources + log->source_count; each++)
        if (each->is_open && !each->prefix[length] && strncmp(each->prefix, line, length) == 0)
            return each;
    return NULL;
}

/* Returns a source with no open record. If there is none, it returns the one with the oldest
 * record, which is unlikely to be finished. */
static struct log_source *unused_source(struct log *log)
{
    struct log_source *oldest = log->sources;

    for (struct log_source *each = log->sources; each < log->sources + log->source_count; each++) {
        if (!each->is_open)
            return each;
        oldest = each->record->line < oldest->record->line ? each : oldest;
    }
    if (log->source_count == MAX_SOURCES)
        return oldest;
    log->sources[log->source_count].record = NEW(struct cudnn_record);
    return &log->sources[log->source_count++];
}

static void start_record(struct log *log, const char *line, const char *header,
                         struct findings *findings)
{
    struct log_source *source = source_of(log, line, (size_t)(header - line));
    char function[128] = "";

    if (!log->latest) {
        log->replay = cudnn_replay_new();
        log->waiting = (struct recent){MAX_WAITING, release_waiting, NULL};
    }
    source = log->latest = source ? source : unused_source(log);
    end_record(log, source, findings);
    sscanf(header, "I! CuDNN (%*[^)]) function %127[^(]", function);
    memset(source->prefix, 0, sizeof source->prefix);
    snprintf(source->prefix, sizeof source->prefix, "%.*s", (int)(header - line), line);
    source->is_open = true;
    source->handle = handler_of(function);
    cudnn_record_start(source->record, findings->line, function);
}

static bool read_line(void *state, const char *line, struct findings *findings)
{
    struct log *log = state;
    const char *mark = log->latest ? strstr(line, "i! ") : NULL;
    const char *header = mark == line ? NULL : strstr(line, HEADER);

    if (header && header > line && header[-1] == 'I')
        start_record(log, line, header - 1, findings);
    if (header || !mark)
        return header;

    /* A prefix that no source has is taken for a timestamp, which changes with each line. */
    struct log_source *source = source_of(log, line, (size_t)(mark - line));
    source = source ? source : log->latest;
    if (strncmp(mark, "i! Process=", strlen("i! Process=")) == 0) {
        if (source->is_open && source->handle)
            cudnn_record_set_thread(source->record, mark + strlen("i! "));
        end_record(log, source, findings);
    } else if (source->is_open && source->handle && mark[strlen("i! ")] == ' ') {
        cudnn_record_add_field(source->record, mark + strlen("i!"));
    }
    return true;
}

static void finish(void *state, struct findings *findings)
{
    struct log *log = state;

    for (size_t i = 0; i < log->source_count; i++) {
        end_record(log, &log->sources[i], findings);
        free(log->sources[i].record);
    }
    cudnn_replay_free(&log->replay);
    recent_free(&log->waiting);
}

const struct format cudnn_log_format = {
    .name = "cudnn-log",
    .hint = "cuDNN logs its calls with CUDNN_LOGLEVEL_DBG=3",
    .read = read_line,
    .state_bytes = sizeof(struct log),
    .finish = finish,
};
