#include "client/cli/run/summary.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/base/output.h"
#include "proto/base/text.h"

#define LEAST_SHOWN_S 0.05 /* less would be printed as 0.0 */

/* The program's processes can write to the counters, so the text need not be terminated. */
static struct long_text daemon_error(const struct run_counters *counters)
{
    struct long_text copy;

    snprintf(copy.text, sizeof copy.text, "%.*s", (int)sizeof counters->daemon_error,
             counters->daemon_error);
    return copy;
}

static double gained_s(const struct run_counters *counters)
{
    int64_t gained_us = 0;

    for (int gain = 0; gain < GAIN_COUNT; gain++)
        gained_us += run_counters_gained_us(counters, gain);
    return (double)gained_us / 1e6;
}

void summary_print_json(const struct run_counters *counters)
{
    json_t *reasons = json_object();

    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counters->reasons[reason])
            json_object_set_new(reasons, reason_name(reason),
                                json_integer((json_int_t)counters->reasons[reason]));
    json_t *object = json_pack(
        "{sI sI sI sI sI sI sI sI sI sI sf sf so}", "hits", (json_int_t)counters->hits,
        "provisional", (json_int_t)counters->provisional, "misses", (json_int_t)counters->misses,
        "tuned", (json_int_t)counters->tuned, "version_misses",
        (json_int_t)counters->version_misses, "strict_errors", (json_int_t)counters->strict_errors,
        "plans_loaded", (json_int_t)counters->plans_loaded, "plans_compiled",
        (json_int_t)counters->plans_compiled, "replaced", (json_int_t)counters->replaced,
        "attention_moved", (json_int_t)counters->attention_moved, "waited_s",
        (double)counters->waited_us / 1e6, "estimated_gain_s", gained_s(counters), "stepped_aside",
        reasons);
    json_object_set_new(object, "daemon_error", output_path(daemon_error(counters).text));
    output_json_to(stderr, object);
}

static void add_lookups(struct text *text, const struct run_counters *counters)
{
    text_add_count(text, counters->hits, "hit", "hits");
    if (counters->provisional)
        text_add(text, " (%" PRIu64 " not tuned yet)", counters->provisional);
    text_add(text, ", ");
    text_add_count(text, counters->misses, "miss", "misses");
    if (counters->tuned)
        text_add(text, " (%" PRIu64 " tuned)", counters->tuned);
}

static void add_kernels(struct text *text, const struct run_counters *counters)
{
    text_add(text, ", ");
    text_add_count(text, counters->plans_loaded, "kernel loaded", "kernels loaded");
    text_add(text, ", %" PRIu64 " compiled, %.2f s waiting", counters->plans_compiled,
             (double)counters->waited_us / 1e6);
    if (counters->replaced)
        text_add(text, ", %" PRIu64 " replaced by faster ones", counters->replaced);
    if (counters->attention_moved) {
        text_add(text, "; PyTorch's own attention kernels took the place of cuDNN's for ");
        text_add_count(text, counters->attention_moved, "new shape", "new shapes");
    }
}

static void add_version_misses(struct text *text, const struct run_counters *counters)
{
    if (!counters->version_misses)
        return;
    if (counters->version_misses == counters->misses)
        text_add(text, "; every miss");
    else
        text_add(text, "; %" PRIu64 " of the misses", counters->version_misses);
    text_add(text, " came from a version change alone (cached for %.*s)",
             (int)sizeof counters->other_libraries, counters->other_libraries);
}

static void add_reasons(struct text *text, const struct run_counters *counters)
{
    const char *separator = "; left unchanged:";

    for (int reason = 0; reason < REASON_COUNT; reason++) {
        if (!counters->reasons[reason])
            continue;
        text_add(text, "%s %" PRIu64 " %s", separator, counters->reasons[reason],
                 reason_phrase(reason));
        if (reason == REASON_BAD_ANSWER && *counters->daemon_error)
            text_add(text, " (%s)", daemon_error(counters).text);
        separator = ",";
    }
}

void summary_print_text(const struct run_counters *counters)
{
    char line[2048];
    struct text text = text_on(line, sizeof line);

    add_lookups(&text, counters);
    add_kernels(&text, counters);
    add_version_misses(&text, counters);
    add_reasons(&text, counters);
    if (fabs(gained_s(counters)) >= LEAST_SHOWN_S)
        text_add(&text, "; an estimated %.1f s %s", fabs(gained_s(counters)),
                 gained_s(counters) < 0 ? "lost" : "saved");
    fprintf(stderr, "pretune: %s\n", line);
}
