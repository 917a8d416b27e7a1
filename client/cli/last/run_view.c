#include "client/cli/last/run_view.h"

#include "client/cli/base/output.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define MAX_COMMAND_BYTES 400

/* The calls of one problem that ran one kernel. The texts point into the counters. */
struct line {
    const char *problem;
    const char *ran; /* "library", "offered" or "replacement" */
    const char *state;
    struct timed_kernel library, ours;
    uint64_t calls;
};

struct lines {
    struct line *items;
    size_t count;
    uint64_t unlisted_calls;
};

/* ---- The lines ---- */

static const char *state_of(enum cache_state cache, struct timed_kernel ours)
{
    static const char *const names[CACHE_STATE_COUNT] = {[CACHE_UNKNOWN] = "no_answer",
                                                         [CACHE_MISSED] = "not_tuned",
                                                         [CACHE_PROVISIONAL] = "provisional",
                                                         [CACHE_TUNED] = "unmeasured"};

    return ours.time_us > 0 ? "measured" : names[cache];
}

static void add_line(struct lines *lines, const struct call_kind *kind, enum kernel_role role,
                     uint64_t calls)
{
    if (calls == 0)
        return;
    lines->items[lines->count++] = (struct line){
        .problem = kind->problem,
        .ran = role == KERNEL_REPLACEMENT ? "replacement"
               : kind->is_offered         ? "offered"
                                          : "library",
        .state = state_of(kind->cache, kind->kernels[role]),
        .library = kind->kernels[KERNEL_LIBRARY],
        .ours = kind->kernels[role],
        .calls = calls,
    };
}

static struct lines read_lines(const struct run_calls *table)
{
    size_t rows = run_calls_rows(table);
    struct lines lines = {NEW_ARRAY(struct line, 2 * rows), 0, run_calls_unlisted(table)};
    struct counted_calls counted;

    for (size_t row = 0; row < rows; row++) {
        if (!run_calls_read(table, row, &counted)) {
            lines.unlisted_calls += counted.calls;
            continue;
        }
        add_line(&lines, &counted.kind, KERNEL_CALLED, counted.calls - counted.replaced);
        add_line(&lines, &counted.kind, KERNEL_REPLACEMENT, counted.replaced);
    }
    return lines;
}

/* Compares all but the calls, and the problem first. */
static int compare_kinds(const void *first, const void *second)
{
    const struct line *a = first;
    const struct line *b = second;
    const int orders[] = {strcmp(a->problem, b->problem),
                          strcmp(a->ran, b->ran),
                          strcmp(a->state, b->state),
                          strcmp(a->ours.algo, b->ours.algo),
                          strcmp(a->library.algo, b->library.algo),
                          COMPARE(a->ours.time_us, b->ours.time_us),
                          COMPARE(a->library.time_us, b->library.time_us)};

    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

/* Joins the lines that differ only in their calls. Returns how many problems there are. */
static size_t join_equal_lines(struct lines *lines)
{
    size_t problems = 0;
    size_t left = 0;

    qsort(lines->items, lines->count, sizeof *lines->items, compare_kinds);
    for (const struct line *line = lines->items; line < lines->items + lines->count; line++) {
        problems += left == 0 || strcmp(lines->items[left - 1].problem, line->problem) != 0;
        if (left > 0 && compare_kinds(&lines->items[left - 1], line) == 0)
            lines->items[left - 1].calls += line->calls;
        else
            lines->items[left++] = *line;
    }
    lines->count = left;
    return problems;
}

static double total_ms(const struct line *line, struct timed_kernel kernel)
{
    return (double)line->calls * kernel.time_us / 1e3;
}

static bool is_compared(const struct line *line)
{
    return line->ours.time_us > 0 && line->library.time_us > 0;
}

/* Lines without a time come last, and those with the most calls first among them. */
static int compare_costs(const void *first, const void *second)
{
    const struct line *a = first;
    const struct line *b = second;
    int order = COMPARE(total_ms(b, b->ours), total_ms(a, a->ours));

    return order ? order : a->calls != b->calls ? COMPARE(b->calls, a->calls) : compare_kinds(a, b);
}

/* ---- JSON ---- */

/* Returns null for an empty text. The program can write any bytes into the counters. */
static json_t *printable_json(const char *raw, size_t most_bytes)
{
    char *whole = must(strndup(raw, most_bytes));
    char *printable = must_printable(whole);
    json_t *value = *printable ? json_string(printable) : NULL;

    free(printable);
    free(whole);
    return value ? value : json_null();
}

static json_t *line_json(const struct line *line)
{
    double saved_ms = total_ms(line, line->library) - total_ms(line, line->ours);

    return json_pack("{so sI ss ss so so so so so so}", "problem",
                     printable_json(line->problem, MAX_PROBLEM_BYTES), "calls",
                     (json_int_t)line->calls, "state", line->state, "ran", line->ran, "algo",
                     printable_json(line->ours.algo, MAX_PROBLEM_BYTES), "time_us",
                     output_positive(line->ours.time_us), "library_algo",
                     printable_json(line->library.algo, MAX_PROBLEM_BYTES), "library_time_us",
                     output_positive(line->library.time_us), "cost_ms",
                     output_positive(total_ms(line, line->ours)), "saved_ms",
                     is_compared(line) ? json_real(saved_ms) : json_null());
}

static json_t *totals_json(const struct lines *lines)
{
    uint64_t calls = lines->unlisted_calls;
    uint64_t compared_calls = 0;
    double library_ms = 0;
    double our_ms = 0;

    for (const struct line *line = lines->items; line < lines->items + lines->count; line++) {
        calls += line->calls;
        if (!is_compared(line))
            continue;
        compared_calls += line->calls;
        library_ms += total_ms(line, line->library);
        our_ms += total_ms(line, line->ours);
    }
    return json_pack("{sI sI sI so so so sI}", "calls", (json_int_t)calls, "unlisted_calls",
                     (json_int_t)lines->unlisted_calls, "compared_calls",
                     (json_int_t)compared_calls, "library_ms", output_positive(library_ms),
                     "our_ms", output_positive(our_ms), "saved_ms",
                     compared_calls ? json_real(library_ms - our_ms) : json_null(), "line_count",
                     (json_int_t)lines->count);
}

static json_t *command_json(char *const *command)
{
    char joined[MAX_COMMAND_BYTES + 1];
    struct text text = text_on(joined, sizeof joined);

    for (char *const *word = command; *word; word++)
        text_add(&text, "%s%s", word == command ? "" : " ", *word);
    return printable_json(joined, sizeof joined);
}

json_t *run_view_of(const struct run_counters *counters, char *const *command, int64_t duration_ms)
{
    struct lines lines = read_lines(&counters->calls);
    size_t problems = join_equal_lines(&lines);
    json_t *listed = json_array();
    json_t *view = json_pack("{so so sI sI sI}", "command", command_json(command), "gpu",
                             printable_json(counters->gpu, sizeof counters->gpu), "ended_unix_ms",
                             (json_int_t)clock_unix_ms(), "duration_ms", (json_int_t)duration_ms,
                             "problems", (json_int_t)problems);

    qsort(lines.items, lines.count, sizeof *lines.items, compare_costs);
    for (size_t i = 0; i < lines.count && i < RUN_VIEW_LINES; i++)
        json_array_append_new(listed, line_json(&lines.items[i]));
    json_object_update_new(view, totals_json(&lines));
    json_object_set_new(view, "lines", listed);
    free(lines.items);
    return view;
}
