/* What a hook wants to know, and what it gets. */
#pragma once

#include "client/gpu/runtime/choice.h"
#include "client/preload/core/bans.h"
#include "client/preload/core/framework.h"
#include "client/preload/core/host_library.h"
#include "client/run/run_counters.h"
#include "proto/problem/key.h"

/* Enough for every pair of a legacy algo and a math type. */
#define MAX_PICKS 32

struct question {
    struct problem_key key;
    const struct host_library *library;
    const char *family; /* of the candidates that the call lists */
    struct device_facts device;
    Pretune__Constraints constraints;
    uint32_t max_candidates; /* 0 for the short list, with its plans */
    struct framework_settings framework;
    bool asks_for_all; /* for more results than the library has, as an autotuner does */
    bool is_guess;     /* the program has not asked it */

    /* decide() sets these. */
    bool searches; /* the program is about to time what the library suggests */
    bool takes_library_choice;
    bool went_to_own_daemon;
};

struct pick {
    struct choice choice;
    double time_us;
    ProtobufCBinaryData plan; /* may be empty */
    uint32_t library_rank;    /* from 1, if it was read from the library's list */
};

/* Best first. All zeros is no picks. */
struct picks {
    size_t count;
    struct pick *items;
};

enum verdict {
    VERDICT_SERVE,
    VERDICT_STEP_ASIDE, /* make the original call; the reason has been counted */
    VERDICT_FAIL,       /* a miss under --strict */
};

struct decision {
    enum verdict verdict;
    /* What is served. After VERDICT_STEP_ASIDE they are what the cache has, for their plans. */
    struct picks picks;
    Pretune__StockCost stock;
    struct bans bans;
    bool is_miss;
    bool feeds_daemon; /* the daemon is to hear of the program's plans and calls */
};

/* ---- decide.c ---- */

/* For a program that searches: whether its own search would take longer than the tuning. */
struct search_test {
    bool (*is_slow)(const struct question *question, void *context);
    void *context;
};

/* Fills in the key from `line`, and the device from `profile` or else from the thread. The caller
 * frees the key and the decision, whatever the verdict. May wait for tuning. Without `test`, every
 * search counts as slow. */
void decide(struct question *question, const char *line, descriptor profile,
            const struct search_test *test, struct decision *decision);
void decision_free(struct decision *decision);

/* For a call that only the library answers. It fills in the question likewise, and counts nothing.
 * The caller frees the key and the bans. */
struct bans decide_bans(struct question *question, const char *line, descriptor profile);

/* What the problem would cost this program without pretune, or 0 if that is not known. */
double decision_stock_us(const struct decision *decision, const struct question *question);

/* ---- ask.c ---- */

/* It starts as all zeros. Asking again replaces all but the bans, which it adds to. */
struct reply {
    Pretune__Response *response; /* NULL if none came */
    struct bans bans;
    const Pretune__Entry *entry; /* in the response; NULL unless it answers this very question */
    enum reason reason;          /* why there is no entry */
    struct error error;
    bool is_from_own_daemon;
    bool follows_failures; /* it was not waited for, since the tuning has kept failing */
};

enum asking {
    ASK_LOOKUP,
    ASK_WAITING,
    ASK_AGAIN_WAITING, /* after a lookup, which has counted the miss */
};

/* Waiting comes out of the process's budget. */
void ask(const struct question *question, enum asking asking, struct reply *reply);

/* A lookup that nothing counts or keeps. */
void ask_ahead(const struct question *question, struct reply *reply);

void ask_free_reply(struct reply *reply);

/* Neither awaits a response. The entry is what a KeepRequest holds. */
void ask_to_keep(const struct question *question, const Pretune__Entry *entry);
void ask_to_count_calls(const struct question *question, uint64_t calls);

/* For the daemon's statistics: now, unless it was told a moment ago, and else later or at exit. */
void ask_tell_reasons(void);

/* ---- picks.c ---- */

/* The entry's candidates as a lock file holds them. `entry` may be NULL. */
struct json_t *picks_describe(const Pretune__Entry *entry);

/* The inverse, with the plans that `entry` has for them. Passes over what is malformed. */
void picks_read(const struct json_t *choices, const Pretune__Entry *entry, const char *graph,
                struct picks *picks);

/* NULL if none is that choice. */
struct pick *picks_find(const struct picks *picks, const struct choice *choice);
/* Returns the ban of the first that it removes, or NULL. */
const Pretune__Candidate *picks_remove_banned(struct picks *picks, const struct bans *bans,
                                              const char *family);
void picks_free(struct picks *picks);
