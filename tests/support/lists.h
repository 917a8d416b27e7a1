/* For tests of what `pretune problems` makes of a file. */
#pragma once

#include <string.h>

#include "tests/support/harness.h"

/* Runs a shell command, which finds pretune as $0 and the arguments from $1. */
#define SHELL(script, ...) RUN("sh", "-c", (script), in_build("bin/pretune"), __VA_ARGS__)

static inline size_t count_lines(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

/* `expected` is a list in the project's own format, in any spelling. */
static inline void expect_listed(struct run run, const char *expected)
{
    struct run own = CLI("problems", "--format", "pretune", write_text("expected", expected));

    assert_exit(own, 0);
    cr_expect_str_eq(run.out, own.out, "%s\ngave:\n%s\nand not:\n%s", run.err, run.out, own.out);
}

/* The run has listed those problems, and said nothing else. */
static inline void expect_only(struct run run, const char *expected)
{
    assert_exit(run, 0);
    cr_expect_str_empty(run.err, "%s", run.err);
    expect_listed(run, expected);
}

static inline void expect_problems(const char *text, const char *expected)
{
    expect_only(CLI("problems", write_text("given", text)), expected);
}

/* The text has one problem, which cannot be used. */
static inline void expect_named(const char *text, int line, const char *cause)
{
    struct run run = CLI("problems", write_text("given", text));

    assert_refused(run, 2, cause);
    assert_contains(run.err, format("given:%d: ", line));
    cr_expect_eq(count_lines(run.err), 1, "%s", run.err);
    cr_expect_str_empty(run.out);
}
