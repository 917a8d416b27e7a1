/* This module finds the timed candidates of an entry that a program would run without pretune, so
 * that the program's run can be compared with them. It keeps no state. */
#pragma once

#include "proto/result/short_list.h"

/* It points into itself and into the entry, so it is not to be copied. All zeros is empty. */
struct library_choices {
    size_t count;
    Pretune__Candidate items[NUMERICAL_CLASSES];
    Pretune__Candidate *list[NUMERICAL_CLASSES];
};

/* Lists the library's choice in each numerical class, as Answer.library_choices has them. That is
 * its first suggestion, or its fastest for a program that `searches`. The list is in the same
 * order, so a program takes the first that it allows. */
void library_choices_find(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                          bool searches, struct library_choices *choices);
