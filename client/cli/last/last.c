#include "client/cli/last/last.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/base/time_text.h"
#include "client/cli/last/last_run.h"
#include "client/cli/last/run_view.h"
#include "proto/base/text.h"

#define SHOWN_LINES 20

static const char *text_at(const json_t *object, const char *field, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, field));

    return text ? text : fallback;
}

static int64_t integer_at(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

static double number_at(const json_t *object, const char *field)
{
    return json_number_value(json_object_get(object, field));
}

/* A short run's kernels may add up to less than a millisecond. */
static struct time_text duration(double ms)
{
    struct time_text result;

    if (fabs(ms) < 100)
        snprintf(result.text, sizeof result.text, "%.2f ms", ms);
    else
        snprintf(result.text, sizeof result.text, "%s%.30s", ms < 0 ? "-" : "",
                 time_text_duration(fabs(ms)).text);
    return result;
}

/* ---- The table ---- */

static struct time_text duration_at(const json_t *object, const char *field)
{
    return json_is_number(json_object_get(object, field)) ? duration(number_at(object, field))
                                                          : (struct time_text){"-"};
}

static struct long_text time_at(const json_t *line, const char *field)
{
    return output_time(&(Pretune__Candidate){.time_us = number_at(line, field)});
}

/* Says what ran, and why it has no time if it has none. */
static struct long_text winner_of(const json_t *line)
{
    static const struct {
        const char *state, *phrase;
    } reasons[] = {{"not_tuned", "not tuned yet"},
                   {"provisional", "provisional, not tuned yet"},
                   {"unmeasured", "unmeasured"},
                   {"no_answer", "no result from a daemon"}};
    const char *algo = text_at(line, "algo", NULL);
    const char *ran = text_at(line, "ran", "");
    bool is_librarys = strcmp(ran, "library") == 0;
    struct long_text result;
    struct text text = text_on(result.text, sizeof result.text);

    text_add(&text, "%s%s%s", is_librarys ? "library's choice" : ran, algo ? ": " : "",
             algo ? algo : "");
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(text_at(line, "state", ""), reasons[i].state) == 0)
            text_add(&text, " (%s)", reasons[i].phrase);
    return result;
}

static void print_table(const json_t *lines)
{
    struct libscols_table *table = table_new((const char *[]){
        ">CALLS", ">LIBRARY", ">OURS", ">COST", ">SAVED", "WHAT RAN", "PROBLEM", NULL});

    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        table_add(table, "%" PRId64 "\t%s\t%s\t%s\t%s\t%s\t%s", integer_at(line, "calls"),
                  time_at(line, "library_time_us").text, time_at(line, "time_us").text,
                  duration_at(line, "cost_ms").text, duration_at(line, "saved_ms").text,
                  winner_of(line).text, text_at(line, "problem", ""));
    }
    putchar('\n');
    table_print(table, stdout);
    putchar('\n');
}

/* ---- The sentences around it ---- */

static void print_heading(const json_t *view)
{
    const char *gpu = text_at(view, "gpu", NULL);
    char counts[96];
    struct text text = text_on(counts, sizeof counts);

    text_add_count(&text, (uint64_t)integer_at(view, "calls"), "call", "calls");
    text_add(&text, " of %s", integer_at(view, "unlisted_calls") ? "more than " : "");
    text_add_count(&text, (uint64_t)integer_at(view, "problems"), "problem", "problems");
    puts(text_at(view, "command", ""));
    printf("It ran for %s%s%s, ended at %s, and made %s.\n",
           time_text_duration(number_at(view, "duration_ms")).text, gpu ? " on " : "",
           gpu ? gpu : "", time_text_date(integer_at(view, "ended_unix_ms")).text, counts);
}

static void print_saving(const json_t *view)
{
    int64_t compared = integer_at(view, "compared_calls");
    double saved_ms = number_at(view, "saved_ms");

    if (compared == 0) {
        puts("No call has both times measured, so the GPU time saved is not known.");
        return;
    }
    printf("pretune %s %s of GPU time: %s against %s with the library's choices.\n",
           saved_ms < 0 ? "lost" : "saved", duration(fabs(saved_ms)).text,
           duration_at(view, "our_ms").text, duration_at(view, "library_ms").text);
    if (compared < integer_at(view, "calls"))
        printf("That is for the %" PRId64 " of the calls that have both times measured.\n",
               compared);
}

static void print_notes(const json_t *view, size_t shown)
{
    if (integer_at(view, "line_count") > (int64_t)shown)
        printf("These are the %zu costliest of %" PRId64 " lines; --limit shows up to %d.\n", shown,
               integer_at(view, "line_count"), RUN_VIEW_LINES);
    if (integer_at(view, "unlisted_calls"))
        printf("The run had too many problems to list, and %" PRId64
               " of its calls are in no line.\n",
               integer_at(view, "unlisted_calls"));
    puts("The times of a call were measured when its problem was tuned, not during this run.\n"
         "Calls that are replayed from a CUDA graph cannot be counted.");
}

static void print_text(const json_t *view)
{
    const json_t *lines = json_object_get(view, "lines");

    print_heading(view);
    print_saving(view);
    if (json_array_size(lines) > 0)
        print_table(lines);
    print_notes(view, json_array_size(lines));
}

int command_last(const struct options *options)
{
    size_t usual_lines = options->json ? RUN_VIEW_LINES : SHOWN_LINES;
    struct error error;
    json_t *view = last_run_load(options->limit ? options->limit : usual_lines, &error);

    if (!view)
        return cli_fail(options, &error);
    if (options->json)
        output_json(json_incref(view));
    else
        print_text(view);
    json_decref(view);
    return EXIT_DONE;
}
