/* An action is a request about one problem other than a query: it lists the problem's engines,
 * explains its entry, measures one choice, or sets or lifts a pin or a ban. This module has an
 * action's state, and the ways to run a job for it and to end it. action_request.c begins one.
 *
 * Once begun, an action is carried through even if its client leaves. It owns its request, key and
 * messages, and holds its slot. It lives on the loop's thread, which lends it to its database
 * task. */
#pragma once

#include "daemon/db/db_tasks.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/socket/exchange.h"

struct action {
    struct db_task task;
    struct exchange exchange;
    const Pretune__ActionRequest *asked;
    struct problem_key key;
    struct target target;
    struct requirements requirements;
    struct slot *slot;
    struct inventory_waiter inventory_waiter;
    struct slot_waiter slot_waiter;

    Pretune__Candidate *chosen; /* the choice that the request names */
    Pretune__Entry *found;      /* the choice as it was measured, or the nearest entry */
    Pretune__Entry *subject; /* the key of a pin or a lift, with the bans to lift as candidates */
    int64_t lifted_pin_unix_ms; /* from lifts_read_pin_time() */
    uint64_t count;             /* of the pins or bans that were changed */
};

/* Each of these sends the response and frees the action. */
void action_respond(struct action *action, Pretune__Response *response);
void action_answer(struct action *action, const Pretune__Entry *entry);
void action_refuse(struct action *action, const struct error *error);

/* Has the scheduler run a job for `requirements`, and then calls `done` with the action as its
 * context. If no worker may load the action's libraries, it refuses the action instead. */
void action_run(struct action *action, const struct requirements *requirements, job_done *done);

/* Runs the one-off job that lists the problem's engines, through action_run(). */
void action_list_engines(struct action *action, job_done *done);
