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

static bool is_read_back(const struct search *search, const struct trial *trial,
                         const struct graph *graph, ProtobufCBinaryData kernels)
{
    return trial->lister->backend->holds_kernel(search->worker->gpu, graph, &trial->choice,
                                                kernels);
}

/* Builds the trial's kernel at the line's size as other processes will: from the stored cache if
 * cuDNN reads that back, and otherwise from the cache in memory. Returns NULL if that takes another
 * kernel. */
static pretune_op *prepare_at(const struct search *search, const struct trial *trial,
                              ProtobufCBinaryData kernels, const char *line)
{
    struct problem other;
    struct error ignored;

    if (strcmp(line, search->line) == 0 || !problem_parse(line, &other, &ignored) ||
        !other.graph.dynamic || other.graph.operation_count == 0 ||
        graph_has_empty_tensor(&other.graph))
        return NULL;
    if (!is_read_back(search, trial, &trial->op->graph, kernels))
        return op_prepare_beside(trial->op, &other.graph, &ignored);
    return is_read_back(search, trial, &other.graph, kernels)
               ? op_prepare_cached(search->worker->gpu, trial->lister->backend, &other.graph,
                                   &trial->choice, kernels, &ignored)
               : NULL;
}

/* Finds another size for which the kernel cache holds the kernel. It tries changed sizes first, and
 * then the size that was tuned last, which is the only choice for a captured graph or a problem
 * with its own strides. */
static pretune_op *prepare_other_size(const struct search *search, const struct trial *trial,
                                      ProtobufCBinaryData kernels)
{
    const Pretune__Entry *earlier = search->job->topology;
    struct problem_text line;
    pretune_op *op = NULL;

    for (int changes_channels = 1; !op && !search->problem.graph.captured && changes_channels >= 0;
         changes_channels--) {
        struct text text = text_on(line.text, sizeof line.text);
        write_resized(search->line, changes_channels, &text);
        op = prepare_at(search, trial, kernels, line.text);
    }
    return op || !earlier ? op : prepare_at(search, trial, kernels, earlier->problem);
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
    progress_slow_step(search, PHASE_BUILDING, NULL);
    if (!search->measuring || search->job->careful)
        return false;
    pretune_op *op = prepare_other_size(search, trial, kernels);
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

/* Where a candidate's kernel serves other sizes. */
enum sharing {
    SHARED_NOWHERE,
    SHARED_IN_PROCESS, /* each process compiles it once */
    SHARED_EVERYWHERE,
};

/* If the trial's kernel is newly compiled and is right at a second size, sets `kernels` to a cache
 * that holds it and the kernels that the trial came with. */
static enum sharing gather_kernels(struct search *search, const struct trial *trial,
                                   ProtobufCBinaryData *kernels)
{
    const struct backend *backend = trial->lister->backend;
    ProtobufCBinaryData own;
    struct error ignored;

    if (!trial->op || !backend->save_kernels(trial->op, (ProtobufCBinaryData){0}, &own, &ignored))
        return SHARED_NOWHERE;
    if (!trial->op->from_kernels && is_right_at_second_size(search, trial, own))
        backend->save_kernels(trial->op, trial->kernels, kernels, &ignored);
    bool is_stored = is_read_back(search, trial, &trial->op->graph, own);
    free(own.data);
    return is_stored ? SHARED_EVERYWHERE : kernels->len > 0 ? SHARED_IN_PROCESS : SHARED_NOWHERE;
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

/* Moves the topology's last candidate in front of the `later` that come before it. */
static void move_ahead(Pretune__Entry *topology, size_t later)
{
    Pretune__Candidate **place = &topology->candidates[topology->n_candidates - 1 - later];
    Pretune__Candidate *last = place[later];

    memmove(place + 1, place, later * sizeof(Pretune__Candidate *));
    *place = last;
}

/* A client takes the first candidate and expects no compiling, so those that each process has to
 * compile come last. */
void kernel_reuse_export(struct search *search, const struct trials *ranking, Pretune__Entry *entry)
{
    Pretune__Constraints common = PRETUNE__CONSTRAINTS__INIT;
    struct short_list list = short_list_of(entry, &common);
    size_t in_process = 0;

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
        enum sharing sharing = !is_useful    ? SHARED_NOWHERE
                               : is_compiled ? gather_kernels(search, trial, &kernels)
                                             : SHARED_EVERYWHERE;
        if (sharing != SHARED_NOWHERE)
            add_candidate(search, trial, kernels, entry->topology);
        if (sharing == SHARED_EVERYWHERE)
            move_ahead(entry->topology, in_process);
        in_process += sharing == SHARED_IN_PROCESS;
    }
    withdraw_faulty(search, entry->topology);
}
