/* libpretune: asks the pretune daemon for the fastest correct GPU algorithm for a problem.
 *
 * The library needs no CUDA, and never prints, exits or raises SIGPIPE. Its ABI only grows: structs
 * that you fill in start with their size, and structs that it returns gain fields at the end. */
#ifndef PRETUNE_H
#define PRETUNE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pretune_status {
    PRETUNE_OK = 0,
    PRETUNE_MISS = 1,        /* a lookup found nothing that covers the request */
    PRETUNE_PENDING = 2,     /* tuning was queued in the background */
    PRETUNE_TIMEOUT = 3,     /* a deadline passed, or the daemon is silent */
    PRETUNE_INVALID = 4,     /* a bad argument or an impossible problem */
    PRETUNE_UNSUPPORTED = 5, /* no candidate exists, or none meets the constraints */
    PRETUNE_SHORTAGE = 6,    /* memory or queue room ran out; a later call may succeed */
    PRETUNE_DENIED = 7,
    PRETUNE_FAILED = 8,
    PRETUNE_NO_DAEMON = 9,
    PRETUNE_BAD_VERSION = 10
} pretune_status;

typedef enum pretune_mode {
    PRETUNE_MODE_WAIT = 0,      /* on a miss, tune and wait */
    PRETUNE_MODE_LOOKUP = 1,    /* on a miss, return PRETUNE_MISS */
    PRETUNE_MODE_BACKGROUND = 2 /* on a miss, queue the tuning and return PRETUNE_PENDING */
} pretune_mode;

typedef enum pretune_effort {
    PRETUNE_EFFORT_DEFAULT = 0,   /* quick */
    PRETUNE_EFFORT_HEURISTIC = 1, /* the library's own order; nothing is run */
    PRETUNE_EFFORT_QUICK = 2,
    PRETUNE_EFFORT_EXHAUSTIVE = 3
} pretune_effort;

enum pretune_note {
    PRETUNE_NOTE_NONDETERMINISTIC = 1,
    PRETUNE_NOTE_TF32 = 2,              /* rounds f32 inputs to TF32 */
    PRETUNE_NOTE_DOWN_CONVERT = 4,      /* converts inputs to a type with less range */
    PRETUNE_NOTE_REDUCED_PRECISION = 8, /* adds up in a narrower type */
    PRETUNE_NOTE_SPLIT_K = 16,
    PRETUNE_NOTE_TENSOR_CORE = 32,
    PRETUNE_NOTE_FFT = 64,
    PRETUNE_NOTE_WINOGRAD = 128,
    PRETUNE_NOTE_RUNTIME_COMPILED = 256
};

enum pretune_library {
    PRETUNE_LIBRARY_CUDNN = 1,
    PRETUNE_LIBRARY_CUBLASLT = 2,
    PRETUNE_LIBRARY_BUILTIN = 4 /* the kernels of libpretune-gpu */
};

/* Says why this thread's last call failed. Valid until the thread's next call. */
const char *pretune_error(void);

/* ---- Clients ---- */

/* Any number of threads may share a client, and a forked child may go on using it. */
typedef struct pretune_client pretune_client;

/* Zero is the default for every field but `size`. Strings are only borrowed. */
typedef struct pretune_client_options {
    size_t size;
    const char *socket_path; /* default: $PRETUNE_SOCKET, the system's socket, then the user's */
    uint64_t timeout_ms;     /* for whatever needs no tuning; default 15 s */
    /* The libraries that answers are for; the daemon's own by default. Give a folder, or a Python
     * interpreter, or both paths as pretune_gpu_get_info() reports them. */
    const char *libs;
    const char *python;
    const char *cudnn_path;
    const char *cublaslt_path;
} pretune_client_options;

/* clang-format off */
#define PRETUNE_CLIENT_OPTIONS_INIT {.size = sizeof(pretune_client_options)}
/* clang-format on */

/* Connects only when first used, and again whenever the daemon has restarted. `options` may be
 * NULL. On failure *client is NULL. */
pretune_status pretune_client_open(const pretune_client_options *options, pretune_client **client);

/* No other thread may be using the client. NULL is fine. */
void pretune_client_close(pretune_client *client);

/* ---- Answers ---- */

typedef struct pretune_knob {
    const char *name;
    int64_t value;
} pretune_knob;

typedef struct pretune_candidate {
    const char *family; /* says what algo_id and the knobs mean; see docs/internals/tuning.md */
    const char *algo;   /* a name for people */
    int64_t algo_id;
    size_t knob_count;
    const pretune_knob *knobs;
    const void *state; /* family "cublaslt": a cublasLtMatmulAlgo_t */
    size_t state_bytes;
    uint64_t workspace_bytes;
    uint32_t library; /* one pretune_library */
    uint32_t notes;   /* pretune_note bits */
    double time_us;   /* 0 unless the answer is measured */
    double spread;    /* of the timings, as a share of time_us */
    bool pinned;
    /* cuDNN's kernel cache as JSON, with this candidate's kernel, or NULL. A dynamic problem's
     * answer has it in place of a plan where the kernel has been verified at two sizes. Build from
     * it only for a graph with the uids that it was compiled for. */
    const void *kernel_cache;
    size_t kernel_cache_bytes;
    uint32_t family_version; /* with which it was measured; from 1 */
} pretune_candidate;

/* What an answer is valid for. */
typedef struct pretune_environment {
    const char *gpu; /* empty if the problem has an empty tensor, whose answer holds anywhere */
    uint32_t compute_capability; /* 90 for 9.0 */
    uint32_t sm_count;
    bool profile; /* made from a device profile, with no GPU */
    const char *cudnn_id;
    const char *cublaslt_id;
    const char *cudnn_version;
    const char *cublaslt_version;
} pretune_environment;

typedef struct pretune_answer {
    const char *type;
    const char *problem; /* canonical text */
    const pretune_environment *environment;
    size_t candidate_count;                     /* at least 1 */
    const pretune_candidate *const *candidates; /* those that the request allows, best first */
    const void *plan;                           /* the built cuDNN plan of candidates[0], or NULL */
    size_t plan_bytes;
    pretune_effort effort;
    bool cached;     /* the request was a hit */
    bool measured;   /* timed on a GPU */
    bool verified;   /* its output was checked against pretune's reference */
    bool exhaustive; /* every listed candidate was tried, and the knob search ran */
    bool noisy;      /* timed beside other work; the daemon will measure it again */
} pretune_answer;

/* NULL is fine. */
void pretune_answer_free(pretune_answer *answer);

/* ---- Requests ---- */

#define PRETUNE_NO_DEADLINE UINT32_MAX

/* Zero is the default for every field but `size`. */
typedef struct pretune_request {
    size_t size;
    pretune_mode mode;
    pretune_effort effort;
    uint32_t deadline_ms;    /* for waiting on tuning, in the whole call; default 10 minutes */
    uint32_t max_candidates; /* default 1 */
    uint32_t excluded_notes; /* such as PRETUNE_NOTE_NONDETERMINISTIC | PRETUNE_NOTE_TF32 */
    uint32_t libraries;      /* the pretune_library bits that you can run; default all */
    bool allow_down_convert;
    bool want_plan;           /* saves libpretune-gpu the compiling */
    bool has_workspace_limit; /* without one, a quarter of the GPU's memory */
    uint64_t workspace_limit_bytes;
    const char *device; /* a UUID, or an ordinal under $CUDA_VISIBLE_DEVICES; default the first */
    /* With an engine, pretune_ask() measures that one choice, and leaves the cache as it is. Knobs
     * that are not given have their defaults. Global knobs need no engine, and beat the fields
     * above. */
    const char *engine; /* a name as pretune_list_engines() gives it, or an algo_id */
    size_t knob_count;
    const pretune_knob *knobs;
    /* If a dynamic problem is a miss, answer at once with what other sizes have compiled. That is
     * neither measured nor verified, and its workspace sizes are another size's. */
    bool any_size;
    /* Once another thread or a signal handler sets this flag, a call that waits for an answer ends
     * within 50 ms, with PRETUNE_FAILED. Its jobs are dropped unless they have started. */
    const volatile int *cancel;
} pretune_request;

/* clang-format off */
#define PRETUNE_REQUEST_INIT {.size = sizeof(pretune_request)}
/* clang-format on */

/* Asks for `problem`, a line such as "matmul m=64 n=64 k=64 dtype=f16". `request` may be NULL.
 * Blocks for at most the client's timeout, plus the deadline in PRETUNE_MODE_WAIT.
 * On PRETUNE_OK the caller frees *answer; otherwise it is NULL and pretune_error() says why. */
pretune_status pretune_ask(pretune_client *client, const char *problem,
                           const pretune_request *request, pretune_answer **answer);

/* Gets the result for problems[index] on the calling thread. It owns `answer`, which is NULL unless
 * the status is PRETUNE_OK; then pretune_error() says why. */
typedef void pretune_callback(void *context, size_t index, pretune_status status,
                              pretune_answer *answer);

/* Asks for many problems, and calls back once for each as its result arrives. Returns PRETUNE_OK if
 * every problem got its callback, whatever their statuses. Unless the request names a device, the
 * tuning is spread over those of the process's GPUs that are the same model as its first. */
pretune_status pretune_ask_batch(pretune_client *client, const char *const *problems, size_t count,
                                 const pretune_request *request, pretune_callback *callback,
                                 void *context);

/* ---- Engines and knobs ---- */

typedef enum pretune_knob_type {
    PRETUNE_KNOB_CHOICE = 0, /* the number names a variant */
    PRETUNE_KNOB_COUNT = 1,
    PRETUNE_KNOB_BOOL = 2,
    PRETUNE_KNOB_BYTES = 3
} pretune_knob_type;

typedef struct pretune_knob_info {
    const char *name;
    const char *description;
    pretune_knob_type type;
    bool has_default; /* otherwise the library decides */
    int64_t default_value;
    int64_t minimum;
    int64_t maximum;
    int64_t stride;
    size_t value_count; /* if not 0, only these values are allowed */
    const int64_t *values;
} pretune_knob_info;

typedef struct pretune_engine {
    const char *name;
    const pretune_candidate *best; /* its best configuration so far, which gives the defaults */
    const char *unusable;          /* why that is rejected, banned or excluded; or NULL */
    size_t knob_count;
    const pretune_knob_info *const *knobs;
} pretune_engine;

typedef struct pretune_engines {
    const char *problem; /* canonical text */
    size_t engine_count;
    const pretune_engine *const *engines; /* as measured, and then as the libraries suggest */
    size_t global_knob_count;
    const pretune_knob_info *const *global_knobs;
} pretune_engines;

/* Has a worker list them, and blocks for at most the request's deadline. Nothing is run or stored.
 * On PRETUNE_OK the caller frees *engines; otherwise it is NULL. */
pretune_status pretune_list_engines(pretune_client *client, const char *problem,
                                    const pretune_request *request, pretune_engines **engines);

/* NULL is fine. */
void pretune_engines_free(pretune_engines *engines);

/* Checks one setting without asking the daemon. After PRETUNE_INVALID, pretune_error() names what
 * is allowed. The library may still refuse settings together. A global knob needs no list or
 * engine. */
pretune_status pretune_check_knob(const pretune_engines *engines, const char *engine,
                                  const char *name, int64_t value);

/* ---- Pins and bans: for one problem and environment, and for the daemon's administrators ---- */

/* Verifies the request's engine and knobs, and from then on serves them to every request that
 * allows them. With no engine, pins what the request gets now. `answer` may be NULL, as may each
 * `count`, which gets how many pins or bans were made or removed. */
pretune_status pretune_pin(pretune_client *client, const char *problem,
                           const pretune_request *request, pretune_answer **answer);
pretune_status pretune_unpin(pretune_client *client, const char *problem,
                             const pretune_request *request, size_t *count);

/* Excludes every candidate that has the request's engine and the knobs that it gives, and waits for
 * the search that replaces them. */
pretune_status pretune_ban(pretune_client *client, const char *problem,
                           const pretune_request *request, size_t *count);

/* Lifts the bans that have those, or with no engine all of the problem's, also those for faults. */
pretune_status pretune_unban(pretune_client *client, const char *problem,
                             const pretune_request *request, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
