#include "daemon/worker/search/kernel_reuse.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/listings.h"
#include "daemon/worker/search/progress.h"
#include "proto/base/memory.h"
#include "proto/result/short_list.h"

/* The second size is larger by these. A kernel has variants for the alignment of the channels, and
 * adding 64 keeps the alignment. */
#define MORE_CHANNELS 64
#define MORE_POSITIONS 3

void kernel_reuse_adopt(struct search *search)
{
    const Pretune__Entry *ranking = search->job->topology;
    bool has_answer = false;
    struct error ignored;

    for (size_t i = 0; ranking && i < ranking->n_candidates; i++) {
        const Pretune__Candidate *known = ranking->candidates[i];
        struct listing *listing = listings_find(search, known->family);
        struct choice choice;
        struct trial *trial = listing && choice_from_message(known, &choice)
                                  ? listings_propose(search, listing, choice, &ignored)
                                  : NULL;
        if (!trial)
            continue;
        trial->kernels = known->kernel_cache;
        trial->inherited = !trial_is_compiled(trial) ||
                           listing->lister->backend->holds_kernel(listing->gpu, listing->graph,
                                                                  &trial->choice, trial->kernels);
        has_answer |= i == 0 && trial->inherited &&
                      (trial->outcome == OUTCOME_DEFERRED || trial->outcome == OUTCOME_RANKED);
    }
    for (size_t i = 0; has_answer && i < search->trials.count; i++) {
        struct trial *trial = search->trials.items[i];
        trial->postponed = trial_is_compiled(trial) && !trial->inherited;
    }
}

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

/* Finds another size for which the kernel cache holds the kernel. It tries changed sizes first, and
 * then the size that was tuned last, which is the only choice for a captured graph or a problem
 * with its own strides. */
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

static bool runs_right(struct test_buffers *buffers, struct verifier *verifier, pretune_op *op)
{
    struct verification verification;
    struct timing timing;
    struct error error;

    if (!test_buffers_reserve_workspace(buffers, op->workspace_bytes, &error))
        return false;
    verifier_poison(verifier, op->workspace_bytes);
    if (!progress_check_run(timing_run_first(buffers, op, &timing, &error), &error))
        return false;
    if (!verifier_check_run(verifier, op->choice.notes, op->workspace_bytes, &verification, &error))
        daemon_link_report_error(&error);
    if (verification.wrote_out_of_bounds)
        daemon_link_report_fault(verification.cause, false);
    return verification.accuracy == ACCURATE;
}

/* The step names no candidate, because a fault here says nothing against the kernel at its own
 * size. Nothing is banned, and the worker that resumes the job is careful and shares no kernel. */
static bool verify_with_own_buffers(struct search *search, pretune_op *op)
{
    struct test_buffers_options options = {.budget_bytes = MAX(search->buffers.room_bytes, 1)};
    struct verifier verifier = {0};
    struct error ignored;
    struct test_buffers buffers;

    gpu_lock_take_for_check(search);
    bool is_right =
        test_buffers_open(&buffers, &search->worker->session, &op->graph, options, &ignored) &&
        verifier_open(&verifier, &buffers, &ignored) && runs_right(&buffers, &verifier, op);
    verifier_close(&verifier);
    test_buffers_close(&buffers);
    return is_right;
}

static bool is_right_at_second_size(struct search *search, const struct trial *trial,
                                    ProtobufCBinaryData kernels)
{
    struct problem other;
    struct error ignored;

    progress_slow_step(search, PHASE_BUILDING, NULL);
    if (!search->measuring || search->job->careful ||
        !find_other_size(search, trial, kernels, &other))
        return false;
    pretune_op *op = op_prepare_cached(search->worker->gpu, trial->lister->backend, &other.graph,
                                       &trial->choice, kernels, &ignored);
    bool is_right = op && op->from_kernels && verify_with_own_buffers(search, op);
    pretune_op_destroy(op);
    return is_right;
}

static bool leads_a_class(const struct short_list *list, size_t position)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].place == position && list->items[i].has_use_for_plan)
            return true;
    return false;
}

/* If the trial's kernel is newly compiled and is right at a second size, sets `kernels` to a cache
 * that holds it and the kernels that the trial came with. Returns false if the trial has no op, or
 * its engine compiles for one size only. */
static bool gather_kernels(struct search *search, const struct trial *trial,
                           ProtobufCBinaryData *kernels)
{
    const struct backend *backend = trial->lister->backend;
    ProtobufCBinaryData own;
    struct error ignored;

    if (!trial->op || !backend->save_kernels(trial->op, (ProtobufCBinaryData){0}, &own, &ignored))
        return false;
    if (!trial->op->from_kernels && is_right_at_second_size(search, trial, own))
        backend->save_kernels(trial->op, trial->kernels, kernels, &ignored);
    free(own.data);
    return true;
}

/* The topology takes ownership of `kernels`. */
static void add_candidate(struct search *search, const struct trial *trial,
                          ProtobufCBinaryData kernels, Pretune__Entry *topology)
{
    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);

    candidate->time_us = candidate->spread = candidate->error = 0;
    candidate->library_rank = 0;
    candidate->standing =
        trial->outcome == OUTCOME_RANKED; /* 1 or 0: the list is in order already */
    candidate->pinned = false;
    candidate->kernel_cache = kernels;
    APPEND(topology->candidates, topology->n_candidates) = candidate;
}

/* If a shared kernel has gone wrong at this size, its candidate is added with that outcome and
 * without a kernel, which replaces the stored one. */
static void withdraw_faulty(struct search *search, Pretune__Entry *topology)
{
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->kernels.len > 0 && trial->outcome != OUTCOME_RANKED &&
            (trial->outcome == OUTCOME_BANNED || trial->distrusted))
            add_candidate(search, trial, (ProtobufCBinaryData){0}, topology);
    }
}

void kernel_reuse_export(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;
    struct short_list list = short_list_of(entry, &common);

    entry->topology = NEW(Pretune__Entry);
    pretune__entry__init(entry->topology);
    entry->topology->problem = must_strdup(search->line);
    for (size_t i = 0; i < ranking->count && entry->topology->n_candidates < MAX_CACHED_KERNELS;
         i++) {
        const struct trial *trial = ranking->items[i];
        ProtobufCBinaryData kernels = {0};
        bool is_compiled = trial_is_compiled(trial);
        bool is_useful =
            leads_a_class(&list, i) ||
            (is_compiled && trial->time_us <= HOPELESS_FACTOR * ranking->items[0]->time_us);
        if (is_useful && (!is_compiled || gather_kernels(search, trial, &kernels)))
            add_candidate(search, trial, kernels, entry->topology);
    }
    withdraw_faulty(search, entry->topology);
}
