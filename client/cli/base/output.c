#include "client/cli/base/output.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/base/text.h"
#include "proto/result/candidate.h"

void output_json_to(FILE *stream, json_t *value)
{
    json_dumpf(value, stream, JSON_REAL_PRECISION(7));
    fputc('\n', stream);
    json_decref(value);
}

void output_json(json_t *value)
{
    output_json_to(stdout, value);
}

json_t *output_path(const char *path)
{
    json_t *text = *path ? json_string(path) : json_null();
    struct error printable;

    if (text)
        return text;
    error_set(&printable, STATUS_OK, "%s", path);
    return json_string(printable.message);
}

json_t *output_positive(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

const Pretune__Candidate *output_winner(const Pretune__Entry *entry)
{
    static const Pretune__Candidate none = PRETUNE__CANDIDATE__INIT;

    return entry->n_candidates > 0 && entry->candidates[0]->outcome == OUTCOME_RANKED
               ? entry->candidates[0]
               : &none;
}

/* Returns `value`, or null if the candidate was never timed. */
static json_t *measurement(const Pretune__Candidate *candidate, double value)
{
    return candidate->time_us > 0 ? json_real(value) : json_null();
}

json_t *output_choice_json(const Pretune__Candidate *c)
{
    json_t *knobs = json_object();
    json_t *notes = json_array();

    for (size_t i = 0; i < c->n_knobs; i++)
        json_object_set_new(knobs, c->knobs[i]->name, json_integer(c->knobs[i]->value));
    for (uint32_t bit = 1; bit; bit <<= 1)
        if (c->notes & bit)
            json_array_append_new(notes, json_string(note_name(bit)));
    return json_pack("{ss ss sI so sI so so so so sb}", "algo", c->algo, "family", c->family,
                     "algo_id", (json_int_t)c->algo_id, "knobs", knobs, "workspace_bytes",
                     (json_int_t)c->workspace_bytes, "time_us", measurement(c, c->time_us),
                     "spread", measurement(c, c->spread), "host_us",
                     c->host_us > 0 ? measurement(c, c->host_us) : json_null(), "notes", notes,
                     "pinned", c->pinned);
}

json_t *output_candidate_json(const Pretune__Candidate *c)
{
    json_t *object = output_choice_json(c);

    json_object_update_new(
        object, json_pack("{so so ss ss*}", "error", measurement(c, c->error), "library_rank",
                          c->library_rank ? json_integer(c->library_rank) : json_null(), "outcome",
                          outcome_name(c->outcome), "reason", *c->reason ? c->reason : NULL));
    return object;
}

static json_t *candidates_json(const Pretune__Entry *entry)
{
    json_t *list = json_array();

    for (size_t i = 0; i < entry->n_candidates; i++)
        json_array_append_new(list, output_candidate_json(entry->candidates[i]));
    return list;
}

json_t *output_environment_json(const Pretune__Environment *e)
{
    if (!e || !*e->gpu)
        return json_null();
    return json_pack("{ss si si sb ss ss ss ss}", "gpu", e->gpu, "compute_capability",
                     (int)e->compute_capability, "sm_count", (int)e->sm_count, "profile",
                     e->profile, "cudnn_version", e->cudnn_version, "cudnn_id", e->cudnn_id,
                     "cublaslt_version", e->cublaslt_version, "cublaslt_id", e->cublaslt_id);
}

static json_t *searched_json(const Pretune__Entry *entry)
{
    json_t *versions = entry->n_searched ? json_object() : json_null();

    for (size_t i = 0; i < entry->n_searched; i++)
        json_object_set_new(versions, entry->searched[i]->name,
                            json_integer(entry->searched[i]->version));
    return versions;
}

json_t *output_entry_json(const Pretune__Entry *entry)
{
    bool has_winner = entry->n_candidates > 0 && entry->candidates[0]->outcome == OUTCOME_RANKED;
    json_t *object = json_pack("{ss ss}", "type", entry->type, "problem", entry->problem);

    json_object_update_new(object, has_winner
                                       ? output_choice_json(entry->candidates[0])
                                       : json_pack("{sn sn sn ss}", "algo", "workspace_bytes",
                                                   "time_us", "refusal", entry->refusal));
    json_object_update_new(
        object, json_pack("{ss sb sb sb sb ss? sf so so}", "effort", effort_name(entry->effort),
                          "measured", entry->measured, "verified", entry->verified, "exhaustive",
                          entry->exhaustive, "noisy", entry->noisy, "timing",
                          !entry->measured  ? NULL
                          : entry->rotating ? "rotating"
                                            : "warm",
                          "tuning_ms", entry->tuning_ms, "environment",
                          output_environment_json(entry->environment), "candidates",
                          candidates_json(entry)));
    json_object_update_new(object, json_pack("{so sb}", "searched", searched_json(entry),
                                             "outdated", entry->outdated));
    return object;
}

json_t *output_listed_json(const Pretune__ListedEntry *listed)
{
    json_t *object = output_entry_json(listed->entry);

    json_object_update_new(object, json_pack("{sI sI sI sI so}", "generation",
                                             (json_int_t)listed->entry->generation, "hits",
                                             (json_int_t)listed->hits, "plan_bytes",
                                             (json_int_t)listed->plan_bytes, "created_unix_ms",
                                             (json_int_t)listed->created_unix_ms, "gain",
                                             output_positive(entry_gain(listed->entry))));
    return object;
}

struct long_text output_quality(const Pretune__Entry *entry)
{
    struct long_text result;

    snprintf(result.text, sizeof result.text, "%s%s%s%s",
             entry->measured ? "measured, verified" : "unmeasured, unverified",
             entry->exhaustive ? ", exhaustive" : "",
             entry->noisy ? ", noisy (other work was on the GPU)" : "",
             entry->outdated ? ", outdated (this version has more to try)" : "");
    return result;
}

struct long_text output_environment(const Pretune__Environment *e, const pretune_client *client)
{
    struct long_text result;
    struct text text = text_on(result.text, sizeof result.text);

    text_add(&text, "%s%s, cuDNN %s, cuBLASLt %s (%s)", e->gpu, e->profile ? " (a profile)" : "",
             e->cudnn_version, e->cublaslt_version,
             client->names_libraries ? client->libraries.cudnn_path : "the daemon's own");
    return result;
}

struct long_text output_knobs(const Pretune__Candidate *candidate)
{
    struct long_text result;
    struct text text = text_on(result.text, sizeof result.text);

    for (size_t i = 0; i < candidate->n_knobs; i++)
        text_add(&text, "%s%s=%" PRId64, i ? " " : "", candidate->knobs[i]->name,
                 candidate->knobs[i]->value);
    return result;
}

struct long_text output_notes(const Pretune__Candidate *candidate)
{
    struct long_text result;
    struct text text = text_on(result.text, sizeof result.text);

    for (uint32_t bit = 1; bit; bit <<= 1)
        if (candidate->notes & bit)
            text_add(&text, "%s%s", text.length ? "," : "", note_name(bit));
    return result;
}

struct long_text output_time(const Pretune__Candidate *candidate)
{
    struct long_text result = {"-"};

    if (candidate->time_us > 0)
        snprintf(result.text, sizeof result.text, "%.1f us", candidate->time_us);
    return result;
}

struct long_text output_gain(double gain)
{
    struct long_text result = {"-"};

    if (gain > 0)
        snprintf(result.text, sizeof result.text, "%.2fx", gain);
    return result;
}
