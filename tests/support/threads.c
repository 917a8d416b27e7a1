/* Threads that share one client: threads PROBLEM... It is a program of its own, since Criterion
 * does not run under TSan. */
#include <pretune.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 12
#define ROUNDS 200

static pretune_client *client;
static const char *const *problems;
static size_t problem_count;
static _Atomic int answers;

static void take(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    (void)context;
    (void)index;
    answers += status == PRETUNE_OK;
    pretune_answer_free(answer);
}

static void *ask(void *argument)
{
    for (int i = 0; i < ROUNDS; i++) {
        pretune_answer *answer;
        if (pretune_ask(client, "nonsense", NULL, &answer) != PRETUNE_INVALID ||
            pretune_ask_batch(client, problems, problem_count, NULL, take, NULL) != PRETUNE_OK)
            fprintf(stderr, "%s\n", pretune_error());
    }
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];

    problems = (const char *const *)argv + 1;
    problem_count = (size_t)argc - 1;
    if (pretune_client_open(NULL, &client) != PRETUNE_OK)
        return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, ask, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pretune_client_close(client);
    return answers != THREADS * ROUNDS * (argc - 1);
}
