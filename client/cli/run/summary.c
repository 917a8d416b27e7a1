#include "client/cli/run/summary.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"

static double gained_s(const struct run_counters *t)
{
    int64_t gained_us = 0;

    for (int gain = 0; gain < GAIN_COUNT; gain++)
        gained_us += run_counters_gained_us(t, gain);
    return (double)gained_us / 1e6;
}

static void print_json(const struct run_counters *t)
{
    json_t *reasons = json_object();

    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (t->reasons[reason])
            json_object_set_new(reasons, reason_name(reason),
                                json_integer((json_int_t)t->reasons[reason]));
    json_t *object = json_pack(
        "{sI sI sI sI sI sI sI sI sf sf so}", "hits", (json_int_t)t->hits, "provisional",
        (json_int_t)t->provisional, "misses", (json_int_t)t->misses, "tuned", (json_int_t)t->tuned,
        "version_misses", (json_int_t)t->version_misses, "strict_errors",
        (json_int_t)t->strict_errors, "plans_loaded", (json_int_t)t->plans_loaded, "plans_compiled",
        (json_int_t)t->plans_compiled, "waited_s", (double)t->waited_us / 1e6, "estimated_gain_s",
        gained_s(t), "stepped_aside", reasons);
    char *line = json_dumps(object, JSON_REAL_PRECISION(7));
    if (line)
        fprintf(stderr, "%s\n", line);
    free(line);
    json_decref(object);
}

static void print_text(const struct run_counters *t)
{
    const char *separator = "; stepped aside:";
    char line[1024];
    struct text text = text_on(line, sizeof line);

    text_add_count(&text, t->hits, "hit", "hits");
    if (t->provisional)
        text_add(&text, " (%" PRIu64 " not tuned yet)", t->provisional);
    text_add(&text, ", ");
    text_add_count(&text, t->misses, "miss", "misses");
    if (t->tuned)
        text_add(&text, " (%" PRIu64 " tuned)", t->tuned);
    text_add(&text, ", ");
    text_add_count(&text, t->plans_loaded, "plan loaded", "plans loaded");
    text_add(&text, ", %" PRIu64 " compiled, %.2f s waiting", t->plans_compiled,
             (double)t->waited_us / 1e6);
    if (t->version_misses == t->misses && t->misses)
        text_add(&text, "; every miss");
    else if (t->version_misses)
        text_add(&text, "; %" PRIu64 " of the misses", t->version_misses);
    if (t->version_misses)
        text_add(&text, " came from a version change alone (cached for %.*s)",
                 (int)sizeof t->other_libraries, t->other_libraries);
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        if (t->reasons[reason]) {
            text_add(&text, "%s %" PRIu64 " %s", separator, t->reasons[reason],
                     reason_name(reason));
            separator = ",";
        }
    }
    text_add(&text, "; an estimated %.1f s %s against stock", fabs(gained_s(t)),
             gained_s(t) < 0 ? "lost" : "gained");
    fprintf(stderr, "pretune: %s\n", line);
}

void summary_print(const struct run_counters *counters, bool as_json)
{
    (as_json ? print_json : print_text)(counters);
}
