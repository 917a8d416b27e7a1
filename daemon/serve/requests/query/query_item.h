/* A query asks for the entries of one or more problems, and each problem is an item that is
 * answered on its own. These structs are shared by the files of this folder, on the loop's thread.
 * query.c owns them, and lists the steps that an item goes through. */
#pragma once

#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/serve/requests/answer.h"
#include "daemon/tier/sync.h"

struct query_item {
    struct query *query;
    struct addressee to;
    struct problem_key key; /* all zeros once the item is closed */
    struct requirements requirements;
    enum {
        ITEM_LOADING,
        ITEM_AWAITS_EARLIER, /* it may need a job, so it does not overtake an earlier item */
        ITEM_UNDER_WAY
    } stage;
    bool ranked;   /* the cache had the ranking, so at most plans were missing */
    bool had_job;  /* it has been queued for tuning */
    bool unserved; /* a job could do more for it */
    struct slot *slot;
    struct slot_waiter slot_waiter;
    struct sync_waiter tier_waiter;
    struct kernel_cache_lookup *lookup;
    struct job_waiter *job_waiter;
    struct backlog_waiter backlog_waiter;
    /* Ends a queued item with the error, or with the slot's entry if there is none. */
    void (*respond)(struct query_item *item, const struct error *error);
};

struct query {
    struct exchange exchange;
    const Pretune__Query *asked;
    const Pretune__ProgramUse *use; /* asked->program, or an empty one */
    struct inventory_waiter inventory_waiter;
    struct target target;
    uv_timer_t deadline;
    bool expired;
    size_t next_item; /* those before it no longer hold up later ones */
    size_t holders;   /* the open items, and whoever is iterating over them */
    struct query_item items[];
};
