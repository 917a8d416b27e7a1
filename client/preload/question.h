/* What a hook wants to know, and what it gets. */
#ifndef PRELOAD_QUESTION_H
#define PRELOAD_QUESTION_H

#include "client/gpu/choice.h"
#include "client/preload/host.h"
#include "client/run/tally.h"
#include "proto/key.h"

/* Enough for every pair of a legacy algo and a math type. */
#define MAX_PICKS 32

struct question {
    struct problem_key key;
    const struct host_library *library;
    struct device_facts device;
    Pretune__Constraints constraints;
    uint32_t max_candidates; /* 0 for the short list, with its plans */
    bool is_guess;           /* the program has not asked it */
};

struct pick {
    struct choice choice;
    double time_us;
    ProtobufCBinaryData plan; /* may be empty */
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

/* ---- decide.c ---- */

/* Fills in the key from `line`, and the device from `profile` or else from the thread. The caller
 * frees the key and the picks, whatever the verdict. May wait for tuning. */
enum verdict decide(struct question *question, const char *line, descriptor profile,
                    struct picks *picks);

/* ---- ask.c ---- */

struct reply {
    Pretune__Response *response; /* the caller frees it; NULL if none came */
    const Pretune__Entry *entry; /* in the response; NULL unless it answers this very question */
    enum reason reason;          /* why there is no entry */
    struct error error;
};

/* Waiting comes out of the process's budget. */
void ask(const struct question *question, bool may_wait, struct reply *reply);

/* A lookup that nothing counts or keeps. */
void ask_ahead(const struct question *question, struct reply *reply);

/* For the daemon's statistics: now, unless it was told a moment ago, and else later or at exit. */
void ask_tell_reasons(void);

/* ---- picks.c ---- */

/* The entry's candidates as a lock file holds them. `entry` may be NULL. */
struct json_t *picks_describe(const Pretune__Entry *entry);

/* The inverse, with the plans that `entry` has for them. Passes over what is malformed. */
void picks_read(const struct json_t *choices, const Pretune__Entry *entry, const char *graph,
                struct picks *picks);
void picks_free(struct picks *picks);

#endif
