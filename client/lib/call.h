/* A call is a pretune_request turned into the messages that carry it. This module sets one up, and
 * sends it as a query for any number of problems or as an action on one.
 *
 * A call allocates nothing, and borrows its client and its request. It is for one thread at a
 * time. */
#pragma once

#include "client/lib/client.h"
#include "proto/base/limits.h"

#define DEVICE_NAME_BYTES 64

/* The messages point at each other, so a call must not be moved or copied. */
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

/* Checks the request, which may be NULL, and fills in the call. The deadline counts from now. */
bool call_set_up(struct call *call, pretune_client *client, const pretune_request *request,
                 struct error *error);

/* Asks for the problems as pretune_ask_batch() does. If the caller has set the query's `efforts`
 * and `generations`, each has an item for every problem. */
bool call_ask(struct call *call, const char *const *problems, size_t count,
              pretune_callback *callback, void *context, struct error *error);

/* Sends an action on one problem. Returns the response, whose body is `expected` and which the
 * caller frees, or NULL on failure. */
Pretune__Response *call_act(struct call *call, Pretune__Action action, const char *problem,
                            Pretune__Response__BodyCase expected, struct error *error);

/* Does call_set_up() and then call_act(). A client that is NULL is an error. */
Pretune__Response *call_act_once(pretune_client *client, Pretune__Action action,
                                 const char *problem, const pretune_request *request,
                                 Pretune__Response__BodyCase expected, struct error *error);
