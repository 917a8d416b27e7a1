#include "proto/problem/similar.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OTHER_WORD 6 /* the distance between values that are not lists of equally many numbers */

/* Returns the value after " name=", which ends at a space, or an empty string. */
static const char *value_of(const char *line, const char *name, size_t length)
{
    for (const char *word = strchr(line, ' '); word; word = strchr(word + 1, ' '))
        if (strncmp(word + 1, name, length) == 0 && word[1 + length] == '=')
            return word + 2 + length;
    return "";
}

static void note(struct differences *found, const char *name, size_t length, const char *ours,
                 const char *theirs)
{
    int our_length = (int)strcspn(ours, " ");
    int their_length = (int)strcspn(theirs, " ");

    if (found->count == MAX_DIFFERENCES ||
        (our_length == their_length && memcmp(ours, theirs, (size_t)our_length) == 0))
        return;
    struct difference *item = &found->items[found->count++];
    snprintf(item->name, sizeof item->name, "%.*s", (int)length, name);
    snprintf(item->ours, sizeof item->ours, "%.*s", our_length, ours);
    snprintf(item->theirs, sizeof item->theirs, "%.*s", their_length, theirs);
}

/* Notes the difference in each word of `line`. With `unshared`, it skips the words that `ours`
 * has. */
static void note_words(struct differences *found, const char *line, const char *ours,
                       const char *theirs, bool unshared)
{
    for (const char *word = strchr(line, ' '); word; word = strchr(word + 1, ' ')) {
        size_t length = strcspn(word + 1, "= ");
        const char *value = value_of(ours, word + 1, length);
        if (!unshared || !*value)
            note(found, word + 1, length, value, value_of(theirs, word + 1, length));
    }
}

void similar_compare(const char *ours, const char *theirs, struct differences *differences)
{
    differences->count = 0;
    note(differences, "type", strlen("type"), ours, theirs);
    note_words(differences, ours, ours, theirs, false);
    note_words(differences, theirs, ours, theirs, true);
}

static double distance_of(const struct difference *difference)
{
    const char *a = difference->ours;
    const char *b = difference->theirs;
    double distance = 0;

    while (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
        char *a_end;
        char *b_end;
        double ratio = (double)(strtoll(a, &a_end, 10) + 1) / (double)(strtoll(b, &b_end, 10) + 1);
        distance += fabs(log2(ratio));
        a = a_end + (*a_end != '\0');
        b = b_end + (*b_end != '\0');
    }
    return *a || *b ? OTHER_WORD : distance;
}

double similar_distance(const char *ours, const char *theirs)
{
    struct differences differences;
    double distance = 0;

    similar_compare(ours, theirs, &differences);
    for (size_t i = 0; i < differences.count; i++)
        distance += distance_of(&differences.items[i]);
    return distance;
}
