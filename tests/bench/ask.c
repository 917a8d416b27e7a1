/* The load of lookup.py, through libpretune. It prints its figures as JSON.
 *
 *     bench-ask SOCKET PROBLEM KEYS STRIDE CLIENTS BATCH MILLISECONDS [plan]
 *
 * A key is the problem with a random one of 1, 1 + STRIDE, ... for its "%d". With 0 clients it asks
 * for each key once, and prints the size of the daemon's response. */
#include <pthread.h>

#include "client/lib/client.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"

#define MAX_SAMPLES 4000000

static bool wants_plan;
static const char *socket_path;
static char **keys;
static size_t key_count, batch;
static double duration_us;
static pthread_barrier_t ready;

struct asker {
    pthread_t thread;
    unsigned seed;
    pretune_client *client;
    double *samples_us;
    size_t calls;
    double took_us;
};

static _Noreturn void die(const char *why)
{
    fprintf(stderr, "bench-ask: %s\n", why);
    exit(1);
}

static void take(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    (void)context;
    (void)index;
    if (status != PRETUNE_OK || !answer->cached || (wants_plan && !answer->plan))
        die(status ? pretune_error() : "an answer is no hit, or has no plan");
    pretune_answer_free(answer);
}

static void ask(struct asker *asker, const char **asked, size_t count)
{
    pretune_request request = PRETUNE_REQUEST_INIT;

    request.want_plan = wants_plan;
    if (pretune_ask_batch(asker->client, asked, count, &request, take, NULL) != PRETUNE_OK)
        die(pretune_error());
}

static void open_asker(struct asker *asker)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;

    options.socket_path = socket_path;
    if (pretune_client_open(&options, &asker->client) != PRETUNE_OK)
        die("cannot connect");
}

static void *run_asker(void *argument)
{
    struct asker *asker = argument;
    const char *asked[MAX_BATCH];

    open_asker(asker);
    ask(asker, (const char **)keys, 1);
    pthread_barrier_wait(&ready);
    for (double start_us = clock_us(); asker->took_us < duration_us; asker->calls++) {
        for (size_t i = 0; i < batch; i++)
            asked[i] = keys[(size_t)rand_r(&asker->seed) % key_count];
        double before_us = clock_us();
        ask(asker, asked, batch);
        double after_us = clock_us();
        if (asker->samples_us && asker->calls < MAX_SAMPLES)
            asker->samples_us[asker->calls] = after_us - before_us;
        asker->took_us = after_us - start_us;
    }
    return NULL;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The latencies are the first client's. */
static void measure(size_t clients)
{
    struct asker *askers = NEW_ARRAY(struct asker, clients);
    double *samples_us = askers[0].samples_us = NEW_ARRAY(double, MAX_SAMPLES);
    double per_s = 0;

    pthread_barrier_init(&ready, NULL, (unsigned)clients);
    for (size_t i = 0; i < clients; i++) {
        askers[i].seed = (unsigned)clock_ms() + 1000003 * (unsigned)i;
        pthread_create(&askers[i].thread, NULL, run_asker, &askers[i]);
    }
    for (size_t i = 0; i < clients; i++) {
        pthread_join(askers[i].thread, NULL);
        per_s += (double)(askers[i].calls * batch) / askers[i].took_us * 1e6;
    }
    size_t count = askers[0].calls < MAX_SAMPLES ? askers[0].calls : MAX_SAMPLES;
    qsort(samples_us, count, sizeof *samples_us, compare);
    printf("{\"per_s\": %.0f, \"p50_us\": %.2f, \"p99_us\": %.2f, \"p999_us\": %.2f, "
           "\"max_us\": %.2f}\n",
           per_s, samples_us[count / 2], samples_us[count * 99 / 100],
           samples_us[count * 999 / 1000], samples_us[count - 1]);
    free(samples_us);
    free(askers);
}

static void touch_all(void)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Query query = PRETUNE__QUERY__INIT;
    struct asker asker = {0};
    struct error error;

    open_asker(&asker);
    ask(&asker, (const char **)keys, key_count);
    query.n_problems = 1;
    query.problems = keys;
    query.want_plan = wants_plan;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    Pretune__Response *response =
        client_call(asker.client, &request, PRETUNE__RESPONSE__BODY_ANSWER, &error);
    if (!response)
        die(error.message);
    printf("{\"bytes\": %zu}\n", pretune__response__get_packed_size(response));
}

static size_t number(const char *text)
{
    return strtoul(text, NULL, 10);
}

int main(int argc, char **argv)
{
    const char *gap = argc >= 8 ? strstr(argv[2], "%d") : NULL;

    if (!gap || number(argv[3]) == 0 || number(argv[6]) > MAX_BATCH)
        die("see the usage in tests/bench/ask.c");
    socket_path = argv[1];
    key_count = number(argv[3]);
    keys = NEW_ARRAY(char *, key_count);
    for (size_t i = 0; i < key_count; i++)
        keys[i] = must_format("%.*s%zu%s", (int)(gap - argv[2]), argv[2], 1 + i * number(argv[4]),
                              gap + 2);
    batch = number(argv[6]);
    duration_us = 1e3 * (double)number(argv[7]);
    wants_plan = argc > 8;
    if (number(argv[5]) > 0)
        measure(number(argv[5]));
    else
        touch_all();
    return 0;
}
