/* What the checks of `pretune doctor` share. Each check runs in a process of its own, so it may
 * load vendor code, change its user, crash or hang, and it need free nothing. */
#pragma once

#include "client/cli/base/cli.h"

#define MAX_FINDINGS (4 * MAX_DEVICES)

#define LOG_SUFFIX "-wal" /* of a database's write-ahead log */
#define ELSEWHERE "name another place with --db, or with db in the config"

enum result {
    RESULT_OK,
    RESULT_SKIPPED,
    RESULT_WARNING,
    RESULT_FAULT
};

/* In shared memory: what one check learns, the later ones have. */
struct exam {
    const struct options *options;
    int64_t timeout_ms;
    _Atomic int64_t deadline_ms; /* after which the check counts as hung */
    const char *check;
    const char *doing; /* for the message if the check crashes or hangs; a literal */
    bool finished;

    /* What a daemon that is started would use. Empty for none, or for the default libraries. */
    char listen_path[PATH_MAX], db_path[PATH_MAX], profile_path[PATH_MAX];
    char libs[PATH_MAX], python[PATH_MAX];

    char socket_path[PATH_MAX]; /* empty if no daemon answers */
    pid_t peer_pid;
    uid_t peer_uid;
    bool daemon_serves; /* it has a GPU, or a profile, and libraries */
    bool uses_profile;

    int driver_cuda; /* as 1000 * major + 10 * minor; 0 if there is no driver */
    bool has_gpu;
    bool has_libraries;

    size_t finding_count;
    struct finding {
        const char *check;
        enum result result;
        struct error what, cure;
    } findings[MAX_FINDINGS];
};

/* A warning or a fault is followed by its cure. */
void exam_find(struct exam *exam, enum result result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void exam_cure(struct exam *exam, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Gives the check its whole timeout again, from now. */
void exam_extend(struct exam *exam);

/* The nearest folder above `path` that is there. */
void existing_folder_of(const char *path, char folder[PATH_MAX]);

/* Such as "pretune (uid 998)". */
struct user_text {
    char text[64];
};
struct user_text user_text(uid_t uid);

/* Starts a program that ends with the check. Both of its outputs can be read from *output. */
pid_t program_start(char *const *command, FILE **output);

/* Returns its exit code, with what it printed in `text`, less the last newline. */
int program_run(char *const *command, char *text, size_t size);

/* Sets `pointer` to the library's function of that name, or to NULL. */
#define BIND(library, name, pointer) ((pointer) = (__typeof__(pointer))dlsym(library, name))

/* For "%d.%d". */
#define CUDA_NUMBERS(version) (int)((version) / 1000), (int)((version) % 1000 / 10)

void check_programs(struct exam *exam);
void check_config(struct exam *exam);
void check_socket(struct exam *exam);
void check_daemon(struct exam *exam);
void check_database(struct exam *exam);
void check_database_content(struct exam *exam, const char *path); /* a part of that */
void check_devices(struct exam *exam);
void check_driver(struct exam *exam);
void check_gpus(struct exam *exam);
void check_libraries(struct exam *exam);
void check_tuning(struct exam *exam);
