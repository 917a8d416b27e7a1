#include "daemon/policy/record_rename.h"

#include "daemon/policy/stored_plans.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/wire/message.h"

bool record_rename_read_key(const char *text, struct problem_key *key)
{
    if (!captured_in_line(text) || !key_read(text, key, &(struct error){0}))
        return false;
    if (key->is_attention)
        return true;
    key_free(key);
    return false;
}

static void replace_text(char **field, const char *text)
{
    if (*field != protobuf_c_empty_string)
        free(*field);
    *field = must_strdup(text);
}

/* A plan without a graph is for the problem as it was stored. One for another problem is left as it
 * is, for validation to refuse. */
static void rename_plan(Pretune__Plan *plan, const struct problem_key *of_entry)
{
    struct problem_key key;

    if (!*plan->graph) {
        replace_text(&plan->graph, of_entry->exact);
    } else if (record_rename_read_key(plan->graph, &key)) {
        if (strcmp(key.canonical, of_entry->canonical) == 0)
            replace_text(&plan->graph, key.exact);
        key_free(&key);
    }
}

/* Graphs that differed only in the uids of virtual tensors now have one exact text, so their plans
 * may have become repeats. */
bool record_rename_entry(Pretune__Entry *entry)
{
    size_t count = entry->n_plans;
    struct problem_key key;

    if (strcmp(entry->type, CAPTURED_TYPE) != 0 || !record_rename_read_key(entry->problem, &key))
        return false;
    entry->n_plans = 0;
    for (size_t i = 0; i < count; i++) {
        Pretune__Plan *plan = entry->plans[i];
        rename_plan(plan, &key);
        if (stored_plans_find(entry, plan->candidate, plan->graph))
            message_free(plan);
        else
            entry->plans[entry->n_plans++] = plan;
    }
    replace_text(&entry->type, key.type->name);
    replace_text(&entry->problem, key.canonical);
    key_free(&key);
    return true;
}
