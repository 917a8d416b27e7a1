/* Requests about one problem other than a query: its engines, an explanation, one choice measured,
 * pins and bans. Once begun, an action is carried through, even if its client leaves. */
#pragma once

#include "daemon/db/db_tasks.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/requests/answer.h"
#include "daemon/schedule/gpus/target.h"

/* Takes the request. */
void action_begin(struct connection *connection, Pretune__Request *request);

/* ---- For the files that hold the steps ---- */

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

    Pretune__Candidate *chosen;
    Pretune__Entry *found;   /* the choice as it was measured, or the nearest entry */
    Pretune__Entry *subject; /* the key of a pin or a lift, with the bans to lift as candidates */
    int64_t lifted_pin_unix_ms; /* as lifts_read_pin_time() has it */
    uint64_t count;
};

/* Each ends the action. */
void action_respond(struct action *action, Pretune__Response *response);
void action_answer(struct action *action, const Pretune__Entry *entry);
void action_refuse(struct action *action, const struct error *error);

/* Has a worker do what `needs` says, and calls `done` with the action; or refuses it. */
void action_run(struct action *action, const struct requirements *requirements, job_done *done);
void action_list_engines(struct action *action, job_done *done);

/* inspect.c */
void inspect_engines(struct action *action);
void inspect_entry(struct action *action);

/* overrule.c */
void pin_ban_measure_choice(struct action *action);
void pin_ban_pin(struct action *action);
void pin_ban_unpin(struct action *action);
void pin_ban_ban(struct action *action);
void pin_ban_unban(struct action *action);
