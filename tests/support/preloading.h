/* For tests of `pretune run` and the preload. */
#pragma once

#include "tests/support/harness.h"

/* Keeps any daemon that a run starts inside the test's folder, and ends it with the test. */
void preloading_set_up(unsigned timeout_s);
void preloading_tear_down(void);

#define PRELOAD_SUITE(name, timeout_s) \
    static void set_up(void)           \
    {                                  \
        preloading_set_up(timeout_s);  \
    }                                  \
    TestSuite(name, .init = set_up, .fini = preloading_tear_down)

#define PROFILE in_build("share/pretune/devices/h100.json")
#define FRAMEWORK in_build("tests/framework"), PROFILE
#define PRELOADED_START(...) CLI_START("--json", "run", __VA_ARGS__)
#define PRELOADED(...) run_wait(PRELOADED_START(__VA_ARGS__))

/* The program waits for the tuning of every miss of cuDNN's. */
#define WAITING(...) PRELOADED("--wait", "120", __VA_ARGS__)

/* Keeps background work off every GPU for up to 30 s, as a program that is starting does. The
 * daemon must be running already. */
void occupy_gpus(void);
void vacate_gpus(void);

/* A JSON array of the text's lines. */
json_t *json_lines(const char *text);

/* The last line of a `pretune --json run`, which must have ended with 0. */
json_t *summary_of(struct run run);

/* What tests/support/framework.c printed, for a run that must have ended with 0. */
json_t *results_of(struct run run);

/* The pid of whoever listens there, or 0. */
pid_t listener_of(const char *socket_path);
