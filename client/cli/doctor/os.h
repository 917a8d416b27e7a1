/* These functions run other programs, describe a user, and find the existing folder above a
 * path, for several of doctor's checks. They are for a check's own process: if a program cannot
 * be forked they abort, which doctor reports as a crash of the check. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

/* Finds the nearest folder above `path` that exists. */
void os_existing_folder_of(const char *path, char folder[PATH_MAX]);

/* Names a user, such as "pretune (uid 998)". */
struct os_user_text {
    char text[64];
};
struct os_user_text os_user_text(uid_t uid);

/* Starts a program, which is killed when the check's process ends. Its standard output and its
 * standard error can be read from *output. */
pid_t os_start_program(char *const *command, FILE **output);

/* Runs a program, and returns its exit code as a shell would. `text` gets what it printed, less the
 * last newline. */
int os_run_program(char *const *command, char *text, size_t size);

/* Sets `pointer` to the function of that name in a library from dlopen(), or to NULL. */
#define OS_BIND(library, name, pointer) ((pointer) = (__typeof__(pointer))dlsym(library, name))
