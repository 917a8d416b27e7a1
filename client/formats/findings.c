#include "client/formats/findings.h"

#include <stdio.h>

#include "proto/problem/key.h"

#define MAX_SEEN 262144
#define MAX_REFUSED 65536

struct findings findings_for(struct problem_list *list, const char *file)
{
    return (struct findings){list, file, .seen = {MAX_SEEN}, .refused = {MAX_REFUSED}};
}

void findings_free(struct findings *findings)
{
    recent_free(&findings->seen);
    recent_free(&findings->refused);
}

bool findings_is_new(struct findings *findings, uint64_t key)
{
    return recent_put(&findings->seen, key, NULL);
}

void findings_add(struct findings *findings, size_t line, const char *text)
{
    uint64_t identity = recent_key(text, 0);
    struct problem_key key;
    struct error error;

    findings->any = true;
    if (!findings_is_new(findings, identity))
        return;
    if (key_read(text, &key, &error))
        problem_list_add(findings->list, findings->file, line, key_line(&key));
    else
        findings_refuse(findings, line, identity, &error);
    key_free(&key);
}

void findings_refuse(struct findings *findings, size_t line, uint64_t key,
                     const struct error *cause)
{
    findings->any = true;
    if (!recent_put(&findings->refused, recent_key(cause->message, key), NULL))
        return;
    fprintf(stderr, "%s:%zu: %s\n", findings->file, line, cause->message);
    findings->list->bad_count++;
}
