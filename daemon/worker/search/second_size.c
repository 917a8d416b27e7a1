/* Verifies a compiled kernel at another size than the one that it was compiled for. cuDNN builds a
 * plan from a kernel cache without an error even where the kernel holds the first size's numbers.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/search_state.h"
#include "proto/wire/worker_link.h"

/* A kernel comes in variants for the channels' alignment, which adding this many keeps. */
#define MORE_CHANNELS 64
#define MORE_POSITIONS 3

/* A size of 1 stays, since kernels have variants for that too. A small batch keeps the check cheap.
 */
static int64_t change_size(int64_t size, int dimension, bool changes_channels)
{
    if (size == 1)
        return 1;
    if (dimension == 0)
        return size == 2 ? 3 : 2;
    return size + (dimension > 1 ? MORE_POSITIONS : changes_channels ? MORE_CHANNELS : 0);
}

/* Writes a named problem's line with other numbers for x, k and c. */
static void write_resized(const char *line, bool changes_channels, struct text *text)
{
    while (*line) {
        bool is_x = strncmp(line, " x=", 3) == 0;
        if (!is_x && strncmp(line, " k=", 3) != 0 && strncmp(line, " c=", 3) != 0) {
            text_add(text, "%c", *line++);
            continue;
        }
        text_add(text, "%.2s", line);
        line += 2;
        for (int dimension = !is_x; *line == '=' || *line == 'x'; dimension++) {
            char *end;
            int64_t size = strtoll(line + 1, &end, 10);
            text_add(text, "%c%" PRId64, *line, change_size(size, dimension, changes_channels));
            line = end;
        }
    }
}

static bool read_other_size(const struct search *search, const struct trial *trial,
                            ProtobufCBinaryData kernels, const char *line, struct problem *other)
{
    struct error ignored;

    return strcmp(line, search->line) != 0 && problem_parse(line, other, &ignored) &&
           other->graph.dynamic && other->graph.operation_count > 0 &&
           !graph_has_empty_tensor(&other->graph) &&
           trial->lister->backend->holds_kernel(search->worker->gpu, &other->graph, &trial->choice,
                                                kernels);
}

/* Finds a size that the kernel cache takes: one that is made up, or else the one that was tuned
 * last, which is all that a captured graph or a problem with its own strides has. */
static bool find_other_size(const struct search *search, const struct trial *trial,
                            ProtobufCBinaryData kernels, struct problem *other)
{
    const Pretune__Entry *earlier = search->job->topology;
    struct problem_text line;

    for (int changes_channels = 1; !search->problem.graph.captured && changes_channels >= 0;
         changes_channels--) {
        struct text text = text_on(line.text, sizeof line.text);
        write_resized(search->line, changes_channels, &text);
        if (read_other_size(search, trial, kernels, line.text, other))
            return true;
    }
    return earlier && read_other_size(search, trial, kernels, earlier->problem, other);
}

static bool runs_right(struct test_buffers *test_buffers, struct verifier *verifier, pretune_op *op)
{
    struct verification verification;
    struct timing timing;
    struct error error;

    if (!test_buffers_reserve_workspace(test_buffers, op->workspace_bytes, &error))
        return false;
    verifier_poison(verifier, op->workspace_bytes);
    enum run_result result = timing_run_first(test_buffers, op, &timing, &error);
    if (result == RUN_REFUSED)
        return false;
    if (result == RUN_FAULTED ||
        !verifier_judge(verifier, op->choice.notes, op->workspace_bytes, &verification, &error))
        daemon_link_report_error(&error);
    if (verification.wrote_astray)
        daemon_link_report_fault(verification.cause, false);
    return verification.accuracy == ACCURATE;
}

/* The step names no candidate. A fault here says nothing against the kernel at its own size, so it
 * bans nothing, and the worker that takes over is careful and shares no kernel. */
static bool verify(struct search *search, pretune_op *op)
{
    struct test_buffers_options options = {.budget_bytes = MAX(search->test_buffers.room_bytes, 1)};
    struct verifier verifier = {0};
    struct error ignored;
    struct test_buffers test_buffers;

    gpu_lock_take(search);
    phase_enter(PHASE_VERIFYING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    bool is_right =
        test_buffers_open(&test_buffers, &search->worker->session, &op->graph, options, &ignored) &&
        verifier_open(&verifier, &test_buffers, &ignored) &&
        runs_right(&test_buffers, &verifier, op);
    verifier_close(&verifier);
    test_buffers_close(&test_buffers);
    return is_right;
}

bool second_size_accepts(struct search *search, const struct trial *trial,
                         ProtobufCBinaryData kernels)
{
    struct problem other;
    struct error ignored;

    phase_enter(PHASE_BUILDING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    if (!search->measuring || search->job->careful ||
        !find_other_size(search, trial, kernels, &other))
        return false;
    pretune_op *op = op_prepare_cached(search->worker->gpu, trial->lister->backend, &other.graph,
                                       &trial->choice, kernels, &ignored);
    bool is_right = op && op->from_kernels && verify(search, op);
    pretune_op_destroy(op);
    return is_right;
}
