/* cuDNN's log of API calls. The graphs that it builds for the legacy API are in records of other
 * functions than those read here. */
#include <fnmatch.h>
#include <sys/param.h>

#include "client/formats/cudnn_conv.h"
#include "client/formats/cudnn_select.h"
#include "client/formats/format.h"
#include "proto/base/memory.h"
#include "proto/problem/capture.h"

#define HEADER "! CuDNN (v"
#define OPERATION_GRAPH "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR"
#define MAX_WRITERS 32
#define MAX_WAITING 256

struct log;
typedef void handler(struct log *log, const struct record *record, struct findings *findings);

/* A launcher may put each rank's name before its lines, and then mixes them line by line. */
struct writer {
    bool is_open;
    char prefix[64];
    handler *handle; /* NULL if the record is of no use */
    struct record *record;
};

/* A graph between cudnnBackendFinalize() and the picture of it that follows. */
struct waiting {
    struct node *graph;
    size_t line;
    uint64_t key;
};

struct log {
    struct writer writers[MAX_WRITERS];
    size_t writer_count;
    struct writer *latest;
    struct replay replay;
    struct recent waiting; /* by thread */
    bool has_finalized_graph;
};

static void on_create(struct log *log, const struct record *record, struct findings *findings)
{
    (void)findings;
    replay_create(&log->replay, record);
}

static void on_set(struct log *log, const struct record *record, struct findings *findings)
{
    (void)findings;
    replay_set(&log->replay, record);
}

static void release_waiting(void *waiting)
{
    node_release(((struct waiting *)waiting)->graph);
    free(waiting);
}

/* It takes the graph over. With none, `error` has the cause. */
static void report(struct waiting *made, struct error *error, struct findings *findings)
{
    char *line = NULL;

    if (made->graph && select_is_incomplete(made->graph))
        error_set(error, STATUS_UNSUPPORTED, REPLAY_UNPRINTED);
    else if (made->graph)
        line = capture_graph(made->graph, error);
    if (line)
        findings_add(findings, made->line, line);
    else
        findings_refuse(findings, made->line, made->key, error);
    free(line);
    node_release(made->graph);
    made->graph = NULL;
}

static void on_graph(struct log *log, const struct record *record, struct findings *findings)
{
    const struct field *printed = field_find(record->fields, "descriptor");
    struct problem_text conv;
    struct error ignored;
    struct error error;
    struct waiting made = {replay_finalize(&log->replay, record, &error), record->line,
                           field_key(printed)};

    log->has_finalized_graph = true;
    if (cudnn_conv_graph(printed, &conv, &ignored)) {
        findings_add(findings, record->line, conv.text);
        node_release(made.graph);
    } else if (select_is_incomplete(made.graph)) {
        recent_put(&log->waiting, record->thread, memcpy(NEW(struct waiting), &made, sizeof made));
    } else {
        report(&made, &error, findings);
    }
}

/* A call has a record of its arguments, and then one of its status. */
static void on_finalize(struct log *log, const struct record *record, struct findings *findings)
{
    struct waiting *waiting = recent_get(&log->waiting, record->thread);
    struct error error;

    if (waiting && waiting->graph)
        report(waiting, &error, findings);
    if (field_is(field_find(record->fields, "descriptor"), OPERATION_GRAPH))
        on_graph(log, record, findings);
    else
        node_release(replay_finalize(&log->replay, record, &error));
}

static void on_picture(struct log *log, const struct record *record, struct findings *findings)
{
    struct waiting *waiting = recent_get(&log->waiting, record->thread);
    struct error error;

    if (!waiting || !waiting->graph)
        return;
    waiting->graph = select_complete(waiting->graph, &log->replay, record);
    report(waiting, &error, findings);
}

/* The end of a long log has the runs, and not the calls that made their graphs. */
static void on_execute(struct log *log, const struct record *record, struct findings *findings)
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

static void on_legacy(struct log *log, const struct record *record, struct findings *findings)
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
        {"cudnnBackendFinalizeGraphVisualize", on_picture},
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

static void end_record(struct log *log, struct writer *writer, struct findings *findings)
{
    const struct record *record = writer->record;
    struct error error;

    if (writer->is_open && writer->handle && record->is_too_long) {
        error_set(&error, STATUS_INVALID, "the record is longer than the limit of %s or %d lines",
                  text_size(MAX_LOG_RECORD_BYTES).text, RECORD_MAX_FIELDS);
        findings_refuse(findings, record->line, field_key(record->fields), &error);
    } else if (writer->is_open && writer->handle) {
        writer->handle(log, record, findings);
    }
    writer->is_open = false;
}

static struct writer *writer_of(struct log *log, const char *line, size_t prefix_length)
{
    size_t length = MIN(prefix_length, sizeof log->writers->prefix - 1);

    for (struct writer *w = log->writers; w < log->writers + log->writer_count; w++)
        if (w->is_open && !w->prefix[length] && strncmp(w->prefix, line, length) == 0)
            return w;
    return NULL;
}

/* With none free, the oldest record will not be finished. */
static struct writer *free_writer(struct log *log)
{
    struct writer *oldest = log->writers;

    for (struct writer *w = log->writers; w < log->writers + log->writer_count; w++) {
        if (!w->is_open)
            return w;
        oldest = w->record->line < oldest->record->line ? w : oldest;
    }
    if (log->writer_count == MAX_WRITERS)
        return oldest;
    log->writers[log->writer_count].record = NEW(struct record);
    return &log->writers[log->writer_count++];
}

static void start_record(struct log *log, const char *line, const char *header,
                         struct findings *findings)
{
    struct writer *writer = writer_of(log, line, (size_t)(header - line));
    char function[128] = "";

    if (!log->latest) {
        log->replay = replay_new();
        log->waiting = (struct recent){MAX_WAITING, release_waiting, NULL};
    }
    writer = log->latest = writer ? writer : free_writer(log);
    end_record(log, writer, findings);
    sscanf(header, "I! CuDNN (%*[^)]) function %127[^(]", function);
    memset(writer->prefix, 0, sizeof writer->prefix);
    snprintf(writer->prefix, sizeof writer->prefix, "%.*s", (int)(header - line), line);
    writer->is_open = true;
    writer->handle = handler_of(function);
    record_start(writer->record, findings->line, function);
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

    /* A prefix that changes from line to line is a time. */
    struct writer *writer = writer_of(log, line, (size_t)(mark - line));
    writer = writer ? writer : log->latest;
    if (strncmp(mark, "i! Process=", strlen("i! Process=")) == 0) {
        if (writer->is_open && writer->handle)
            record_set_thread(writer->record, mark + strlen("i! "));
        end_record(log, writer, findings);
    } else if (writer->is_open && writer->handle && mark[strlen("i! ")] == ' ') {
        record_add_field(writer->record, mark + strlen("i!"));
    }
    return true;
}

static void finish(void *state, struct findings *findings)
{
    struct log *log = state;

    for (size_t i = 0; i < log->writer_count; i++) {
        end_record(log, &log->writers[i], findings);
        free(log->writers[i].record);
    }
    replay_free(&log->replay);
    recent_free(&log->waiting);
}

const struct format cudnn_log_format = {
    .name = "cudnn-log",
    .hint = "cuDNN logs its calls with CUDNN_LOGLEVEL_DBG=3",
    .read = read_line,
    .state_bytes = sizeof(struct log),
    .finish = finish,
};
