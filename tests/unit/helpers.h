#pragma once

#include <criterion/criterion.h>
#include <stdio.h>

#include "proto/problem/problem.h"

static inline struct problem parsed(const char *line)
{
    struct problem problem;
    struct error error;

    cr_assert(problem_parse(line, &problem, &error), "%s: %s", line, error.message);
    return problem;
}

static inline struct problem_text canonical(const char *line)
{
    struct problem problem = parsed(line);
    struct problem_text text;

    problem_format(&problem, &text);
    return text;
}
