/* A pretune_request as the messages that carry it. */
#pragma once

#include "client/lib/client.h"
#include "proto/base/limits.h"

#define DEVICE_NAME_BYTES 64

/* The messages point at each other, so a call stays where it was set up. */
struct call {
    pretune_client *client;
    int64_t deadline_ms; /* for tuning, on clock_ms() */
    const volatile int *cancel;
    Pretune__Query query;
    Pretune__ActionRequest action; /* with the engine and its knobs, if the request has any */

    Pretune__Constraints constraints;
    Pretune__LibrarySet libraries;
    char devices[MAX_DEVICES][DEVICE_NAME_BYTES];
    char *device_list[MAX_DEVICES];
    bool names_device;
    Pretune__Knob knobs[MAX_KNOBS];
    Pretune__Knob *knob_list[MAX_KNOBS];
};

/* `request` may be NULL, and is borrowed for as long as the call is used. */
bool call_set_up(struct call *call, pretune_client *client, const pretune_request *request,
                 struct error *error);

/* Lets the daemon use every GPU that the process may, unless the request named one. */
void call_offer_devices(struct call *call);

bool call_has_choice(const struct call *call);
bool call_check_problem(const char *problem, struct error *error);

/* Sets the query's deadline, and returns the time after which the daemon counts as silent. */
int64_t call_start_clock(struct call *call);

/* As pretune_ask_batch(). The query's `efforts` and `generations`, if set, go with the problems. */
bool call_ask(struct call *call, const char *const *problems, size_t count,
              pretune_callback *callback, void *context, struct error *error);

/* The caller frees the response, whose body is `expected`. */
Pretune__Response *call_act(struct call *call, Pretune__Action action, const char *problem,
                            Pretune__Response__BodyCase expected, struct error *error);

/* Sets a call up, and does that. The client may be NULL, which is an error. */
Pretune__Response *client_act(pretune_client *client, Pretune__Action action, const char *problem,
                              const pretune_request *request, Pretune__Response__BodyCase expected,
                              struct error *error);
