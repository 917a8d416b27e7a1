#include <inttypes.h>
#include <math.h>

#include "client/cli/base/output.h"
#include "client/cli/commands/retune.h"
#include "proto/base/clock.h"

/* Two timings of one kernel differ by up to this. */
#define NOISE 1.02

enum change {
    FASTER,
    SLOWER,
    SAME,
    UNCOMPARED, /* one of the two is unmeasured, or neither build has a candidate */
    QUEUED,
    FAILED,
    CHANGE_COUNT
};

static const char *const change_names[] = {"faster",     "slower", "same",
                                           "uncompared", "queued", "failed"};

/* 0 unless both were measured. */
static double speedup_of(const struct retuned *item)
{
    return item->after.time_us > 0 ? item->before.time_us / item->after.time_us : 0;
}

static enum change change_of(const struct retuned *item)
{
    double speedup = speedup_of(item);

    if (item->status == STATUS_PENDING)
        return QUEUED;
    if (item->error && (*item->before.algo || item->status != STATUS_UNSUPPORTED))
        return FAILED;
    return speedup == 0          ? UNCOMPARED
           : speedup > NOISE     ? FASTER
           : speedup < 1 / NOISE ? SLOWER
                                 : SAME;
}

struct totals {
    size_t counts[CHANGE_COUNT];
    size_t noisy;
    double speedup; /* the geometric mean; 0 if nothing was compared */
};

static struct totals add_up(const struct retuning *retuning)
{
    struct totals totals = {0};
    size_t compared = 0;
    double logs = 0;

    for (size_t i = 0; i < retuning->count; i++) {
        const struct retuned *item = &retuning->items[i];
        totals.counts[change_of(item)]++;
        totals.noisy += item->noisy || item->old->entry->noisy;
        if (change_of(item) <= SAME) {
            logs += log(speedup_of(item));
            compared++;
        }
    }
    totals.speedup = compared ? exp(logs / (double)compared) : 0;
    return totals;
}

static json_t *winner_json(const struct winner *winner)
{
    return json_pack("{ss? so}", "algo", *winner->algo ? winner->algo : NULL, "time_us",
                     output_positive(winner->time_us));
}

static void print_json(const struct retuning *retuning, const struct totals *totals)
{
    json_t *results = json_array();
    json_t *object = json_pack("{sI so sf so so}", "problems", (json_int_t)retuning->count,
                               "speedup", output_positive(totals->speedup), "seconds",
                               (clock_us() - retuning->started_us) / 1e6, "from",
                               output_environment_json(retuning->items[0].old->entry->environment),
                               "environment", output_environment_json(retuning->environment));

    for (int change = 0; change < CHANGE_COUNT; change++)
        json_object_set_new(object, change_names[change],
                            json_integer((json_int_t)totals->counts[change]));
    for (const struct retuned *item = retuning->items; item < retuning->items + retuning->count;
         item++)
        json_array_append_new(
            results,
            json_pack("{ss sI ss so so so sb ss*}", "problem", item->old->entry->problem, "hits",
                      (json_int_t)item->old->hits, "change", change_names[change_of(item)],
                      "speedup", output_positive(speedup_of(item)), "old",
                      winner_json(&item->before), "new", winner_json(&item->after), "cached",
                      item->cached, "error", item->error));
    json_object_set_new(object, "results", results);
    output_json(object);
}

static void print_changes(const struct retuning *retuning)
{
    struct libscols_table *table =
        table_new((const char *[]){"CHANGE", ">SPEED", ">OLD US", ">NEW US", ">HITS", "OLD ALGO",
                                   "NEW ALGO", "PROBLEM", NULL});

    for (enum change change = FASTER; change <= SLOWER; change++) {
        for (size_t i = 0; i < retuning->count; i++) {
            const struct retuned *item = &retuning->items[i];
            if (change_of(item) == change)
                table_add(table, "%s\t%.2fx\t%.1f\t%.1f\t%" PRIu64 "\t%s\t%s\t%s",
                          change_names[change], speedup_of(item), item->before.time_us,
                          item->after.time_us, item->old->hits, item->before.algo, item->after.algo,
                          item->old->entry->problem);
        }
    }
    table_print(table);
}

static void print_text(const struct retuning *retuning, const struct totals *totals)
{
    const Pretune__Environment *from = retuning->items[0].old->entry->environment;

    printf("From cuDNN %s, cuBLASLt %s\nFor %s\n", from->cudnn_version, from->cublaslt_version,
           output_environment(retuning->environment, retuning->client).text);
    if (totals->counts[FASTER] || totals->counts[SLOWER])
        print_changes(retuning);
    printf("%zu problem%s in %.2f s", retuning->count, retuning->count == 1 ? "" : "s",
           (clock_us() - retuning->started_us) / 1e6);
    for (int change = 0; change < CHANGE_COUNT; change++)
        if (change <= SAME || totals->counts[change])
            printf("%s %zu %s", change ? "," : ":", totals->counts[change], change_names[change]);
    if (totals->speedup > 0)
        printf("; %.3fx as a geometric mean", totals->speedup);
    putchar('\n');
    if (totals->noisy)
        printf("%zu of the comparisons are noisy: other work was on the GPU\n", totals->noisy);
}

size_t retune_report(const struct retuning *retuning, bool as_json)
{
    struct totals totals = add_up(retuning);

    for (size_t i = 0; i < retuning->count; i++)
        if (change_of(&retuning->items[i]) == FAILED)
            fprintf(stderr, "%.300s: %s\n", retuning->items[i].old->entry->problem,
                    retuning->items[i].error);
    (as_json ? print_json : print_text)(retuning, &totals);
    return totals.counts[FAILED];
}
