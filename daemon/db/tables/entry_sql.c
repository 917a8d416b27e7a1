#include "daemon/db/tables/entry_sql.h"

#include <jansson.h>
#include <time.h>

#include "daemon/db/tables/damage.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/result/candidate.h"
#include "proto/storage/checksums.h"
#include "proto/wire/message.h"

char *entry_sql_knobs_json(const Pretune__Candidate *candidate)
{
    json_t *knobs = json_object();

    for (size_t i = 0; i < candidate->n_knobs; i++)
        json_object_set_new(knobs, candidate->knobs[i]->name,
                            json_integer(candidate->knobs[i]->value));
    char *text = must(json_dumps(knobs, JSON_COMPACT | JSON_SORT_KEYS));
    json_decref(knobs);
    return text;
}

Pretune__Candidate *entry_sql_read_choice(sqlite3_stmt *row)
{
    Pretune__Candidate *candidate = NEW(Pretune__Candidate);
    json_t *knobs = json_loads(db_peek(row, 2), 0, NULL);
    const char *name;
    json_t *value;

    pretune__candidate__init(candidate);
    candidate->family = db_text(row, 0);
    candidate->algo_id = sqlite3_column_int64(row, 1);
    json_object_foreach (knobs, name, value) {
        Pretune__Knob *knob = NEW(Pretune__Knob);
        pretune__knob__init(knob);
        knob->name = must_strdup(name);
        knob->value = json_integer_value(value);
        APPEND(candidate->knobs, candidate->n_knobs) = knob;
    }
    json_decref(knobs);
    return candidate;
}

/* A damaged index could lead to another key's entry, or hide one that has a pin. */
int64_t entry_sql_find_entry(struct db *db, int64_t environment_id, const char *problem)
{
    int64_t id = DB_RUN(db,
                        "SELECT coalesce((SELECT coalesce((SELECT id FROM entries NOT INDEXED "
                        "WHERE id = found.id AND environment = ?1 AND problem = ?2), -1) "
                        "FROM entries found WHERE environment = ?1 AND problem = ?2), "
                        "(SELECT -1 FROM entry_copies WHERE environment = ?1 AND problem = ?2))",
                        DB_INT(environment_id), DB_TEXT(problem));

    if (id >= 0)
        return id;
    damage_fail(db, "an entry's key");
    return 0;
}

char *entry_sql_other_libraries(struct db *db, const Pretune__Environment *e, const char *problem)
{
    sqlite3_stmt *row = DB_QUERY(
        db,
        "SELECT 'cuDNN ' || cudnn_version || ' and cuBLASLt ' || cublaslt_version "
        "FROM environments CROSS JOIN entries ON environment = environments.id "
        "WHERE gpu = ? AND sm_count = ? AND profile = ? AND problem = ? ORDER BY entries.id DESC",
        DB_TEXT(e->gpu), DB_INT(e->sm_count), DB_INT(e->profile), DB_TEXT(problem));

    return db_step(db, row) ? db_text(row, 0) : NULL;
}

static void read_candidates(struct db *db, int64_t id, Pretune__Entry *entry)
{
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT family, algo_id, knobs, outcome, algo, state, library, workspace_bytes, "
                 "notes, time_us, spread, error, library_rank, reason, standing, pinned, "
                 "family_version, host_us "
                 "FROM candidates WHERE entry = ? ORDER BY place",
                 DB_INT(id));

    while (db_step(db, row)) {
        Pretune__Candidate *c = entry_sql_read_choice(row);
        c->outcome = outcome_from_name(db_peek(row, 3));
        c->algo = db_text(row, 4);
        c->state = db_blob(row, 5);
        c->library = sqlite3_column_int(row, 6);
        c->workspace_bytes = (uint64_t)sqlite3_column_int64(row, 7);
        c->notes = (uint32_t)sqlite3_column_int64(row, 8);
        c->time_us = sqlite3_column_double(row, 9);
        c->spread = sqlite3_column_double(row, 10);
        c->error = sqlite3_column_double(row, 11);
        c->library_rank = (uint32_t)sqlite3_column_int64(row, 12);
        c->reason = db_text(row, 13);
        c->standing = (uint32_t)sqlite3_column_int64(row, 14);
        c->pinned = sqlite3_column_int(row, 15);
        c->family_version = (uint32_t)sqlite3_column_int64(row, 16);
        c->host_us = sqlite3_column_double(row, 17);
        APPEND(entry->candidates, entry->n_candidates) = c;
    }
}

static void write_candidate(struct db *db, int64_t id, size_t place, const Pretune__Candidate *c)
{
    char *knobs = entry_sql_knobs_json(c);

    DB_RUN(db,
           "REPLACE INTO candidates "
           "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           DB_INT(id), DB_INT(place), DB_TEXT(outcome_name(c->outcome)), DB_TEXT(c->family),
           DB_INT(c->algo_id), DB_TEXT(knobs), DB_TEXT(c->algo), DB_BLOB(c->state),
           DB_INT(c->library), DB_INT(c->workspace_bytes), DB_INT(c->notes),
           c->time_us > 0 ? DB_REAL(c->time_us) : DB_NULL, DB_REAL(c->spread), DB_REAL(c->error),
           DB_INT(c->library_rank), DB_TEXT(c->reason), DB_INT(c->standing), DB_INT(c->pinned),
           DB_INT(c->family_version), DB_REAL(c->host_us));
    free(knobs);
}

/* Returns false if it has left out a damaged plan. */
static bool read_plans(struct db *db, int64_t id, Pretune__Entry *entry)
{
    bool are_intact = true;
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT place, graph, data, checksum, is_kernel_cache, from_program "
                 "FROM plans WHERE entry = ?",
                 DB_INT(id));

    while (db_step(db, row)) {
        Pretune__Plan *plan = NEW(Pretune__Plan);
        pretune__plan__init(plan);
        plan->candidate = (uint32_t)sqlite3_column_int64(row, 0);
        plan->graph = db_text(row, 1);
        plan->data = db_blob(row, 2);
        plan->checksum = (uint64_t)sqlite3_column_int64(row, 3);
        plan->is_kernel_cache = sqlite3_column_int(row, 4);
        plan->from_program = sqlite3_column_int(row, 5);
        if (plan_is_intact(plan)) {
            APPEND(entry->plans, entry->n_plans) = plan;
        } else {
            are_intact = false;
            message_free(plan);
        }
    }
    return are_intact;
}

Pretune__Entry *entry_sql_read_key(sqlite3_stmt *row)
{
    Pretune__Entry *key = NEW(Pretune__Entry);

    pretune__entry__init(key);
    key->environment = environment_sql_read(row);
    key->type = db_text(row, 8);
    key->problem = db_text(row, 9);
    return key;
}

Pretune__Entry *entry_sql_read_key_of(struct db *db, int64_t id)
{
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT " ENVIRONMENT_COLUMNS ", type, problem FROM entries "
                 "JOIN environments ON environments.id = environment WHERE entries.id = ?",
                 DB_INT(id));
    Pretune__Entry *key = db_step(db, row) ? entry_sql_read_key(row) : NULL;

    sqlite3_reset(row);
    return key;
}

static void read_searched(Pretune__Entry *entry, const char *text)
{
    json_t *versions = json_loads(text, 0, NULL);
    const char *name;
    json_t *version;

    json_object_foreach (versions, name, version) {
        Pretune__SearchedFamily *searched = NEW(Pretune__SearchedFamily);
        pretune__searched_family__init(searched);
        searched->name = must_strdup(name);
        searched->version = (uint32_t)json_integer_value(version);
        APPEND(entry->searched, entry->n_searched) = searched;
    }
    json_decref(versions);
}

/* The caller frees the text. */
static char *searched_json(const Pretune__Entry *entry)
{
    json_t *versions = json_object();

    for (size_t i = 0; i < entry->n_searched; i++)
        json_object_set_new(versions, entry->searched[i]->name,
                            json_integer(entry->searched[i]->version));
    char *text = must(json_dumps(versions, JSON_COMPACT));
    json_decref(versions);
    return text;
}

/* Returns false if the entry or its environment is damaged. `row` is the query of
 * entry_sql_read_entry(). */
static bool check_entry(struct db *db, int64_t id, sqlite3_stmt *row)
{
    if (sqlite3_column_int(row, 25))
        damage_fail(db, "an environment");
    else if (!sqlite3_column_int(row, 26))
        return true;
    else if (DB_RUN(db, "SELECT 1 FROM entries WHERE id = ? AND " ENTRY_IS_UNPINNED, DB_INT(id)))
        damage_note(DAMAGED_ENTRY, id, db_peek(row, 9));
    else
        damage_fail(db, "a pinned entry");
    return false;
}

Pretune__Entry *entry_sql_read_entry(struct db *db, int64_t id, bool with_plans)
{
    sqlite3_stmt *row = DB_QUERY(
        db,
        "SELECT " ENVIRONMENT_COLUMNS ", type, problem, effort, measured, verified, "
        "exhaustive, refusal, tuning_ms, noisy, stale, rotating, phases, created_unix_ms, "
        "pinned_unix_ms, generation, revision, stock, v.id IS NULL OR v.checksum IS NOT v.actual, "
        "e.checksum IS NOT e.actual, " PLANS_ARE_MISLABELLED ", searched "
        "FROM checked_entries e LEFT JOIN checked_environments v ON v.id = environment "
        "WHERE e.id = ?",
        DB_INT(id));

    if (id == 0 || !db_step(db, row) || !check_entry(db, id, row))
        return NULL;
    Pretune__Entry *entry = entry_sql_read_key(row);
    entry->effort = effort_from_name(db_peek(row, 10));
    entry->measured = sqlite3_column_int(row, 11);
    entry->verified = sqlite3_column_int(row, 12);
    entry->exhaustive = sqlite3_column_int(row, 13);
    entry->refusal = db_text(row, 14);
    entry->tuning_ms = sqlite3_column_double(row, 15);
    entry->noisy = sqlite3_column_int(row, 16);
    entry->stale = sqlite3_column_int(row, 17);
    entry->rotating = sqlite3_column_int(row, 18);
    entry->phases = db_message(row, 19, &pretune__phases__descriptor);
    entry->created_unix_ms = sqlite3_column_int64(row, 20);
    entry->pinned_unix_ms = sqlite3_column_int64(row, 21);
    entry->generation = (uint32_t)sqlite3_column_int64(row, 22);
    entry->revision = (uint32_t)sqlite3_column_int64(row, 23);
    entry->stock = db_message(row, 24, &pretune__stock_cost__descriptor);
    read_searched(entry, db_peek(row, 28));
    read_candidates(db, id, entry);
    if (with_plans && (sqlite3_column_int(row, 27) || !read_plans(db, id, entry))) {
        entry->stale = true;
        damage_note(DAMAGED_PLANS, id, entry->problem);
    }
    return entry;
}

static void write_result(struct db *db, int64_t environment_id, const Pretune__Entry *entry)
{
    ProtobufCBinaryData phases = {0};
    ProtobufCBinaryData stock = {0};
    char *searched = searched_json(entry);

    if (entry->phases)
        phases = message_pack(&entry->phases->base);
    if (entry->stock)
        stock = message_pack(&entry->stock->base);
    DB_RUN(db,
           "INSERT INTO entries "
           "VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, 0, ?11, ?12, ?13, ?14, ?15, "
           "?16, ?17, 0, 0, nullif(?18, 0), ?19, ?20, 0, 0, nullif(?21, '{}')) "
           "ON CONFLICT (environment, problem) DO UPDATE SET effort = ?4, measured = ?5, "
           "verified = ?6, exhaustive = ?7, refusal = ?8, tuning_ms = ?9, created_unix_ms = ?10, "
           "noisy = ?11, "
           "stale = ?12, rotating = ?13, phases = ?14, pinned_unix_ms = ?15, generation = ?16, "
           "revision = ?17, sharing = 0, gain = nullif(?18, 0), used_unix_s = ?19, stock = ?20, "
           "searched = excluded.searched",
           DB_INT(environment_id), DB_TEXT(entry->problem), DB_TEXT(entry->type),
           DB_TEXT(effort_name(entry->effort)), DB_INT(entry->measured), DB_INT(entry->verified),
           DB_INT(entry->exhaustive), DB_TEXT(entry->refusal), DB_REAL(entry->tuning_ms),
           DB_INT(entry->created_unix_ms), DB_INT(entry->noisy), DB_INT(entry->stale),
           DB_INT(entry->rotating), DB_BLOB(phases), DB_INT(entry->pinned_unix_ms),
           DB_INT(entry->generation), DB_INT(entry->revision), DB_REAL(entry_gain(entry)),
           DB_INT(time(NULL)), DB_BLOB(stock), DB_TEXT(searched));
    free(searched);
    free(phases.data);
    free(stock.data);
}

/* The checksum is computed from the stored rows, so first make sure that damage has not added
 * one. */
static void set_checksums(struct db *db, int64_t id, size_t candidate_count)
{
    if (DB_RUN(db, "SELECT count(*) != ? FROM candidates WHERE entry = ?", DB_INT(candidate_count),
               DB_INT(id)))
        damage_fail(db, "the table of candidates");
    DB_RUN(db, CHECKSUMS_SET_ENTRIES " WHERE id = ?", DB_INT(id));
}

int64_t entry_sql_write_entry(struct db *db, int64_t environment_id, const Pretune__Entry *entry)
{
    int64_t id = entry_sql_find_entry(db, environment_id, entry->problem);

    write_result(db, environment_id, entry);
    if (!id)
        id = sqlite3_last_insert_rowid(db->handle);
    DB_RUN(db, "DELETE FROM candidates WHERE entry = ?", DB_INT(id));
    DB_RUN(db, "DELETE FROM plans WHERE entry = ?", DB_INT(id));
    for (size_t i = 0; i < entry->n_candidates; i++)
        write_candidate(db, id, i, entry->candidates[i]);
    for (size_t i = 0; i < entry->n_plans; i++)
        DB_RUN(db, "INSERT INTO plans VALUES (?, ?, ?, ?, ?, ?, ?)", DB_INT(id),
               DB_INT(entry->plans[i]->candidate), DB_TEXT(entry->plans[i]->graph),
               DB_BLOB(entry->plans[i]->data), DB_INT(entry->plans[i]->checksum),
               DB_INT(entry->plans[i]->is_kernel_cache), DB_INT(entry->plans[i]->from_program));
    set_checksums(db, id, entry->n_candidates);
    return id;
}

static void read_graphs(struct db *db, Pretune__ListedEntry *listed)
{
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT DISTINCT graph FROM plans WHERE entry = ?1 AND graph != '' "
                 "AND NOT (SELECT " PLANS_ARE_MISLABELLED " FROM checked_entries WHERE id = ?1)",
                 DB_INT(listed->id));

    while (db_step(db, row))
        APPEND(listed->graphs, listed->n_graphs) = db_text(row, 0);
}

Pretune__Listing *entry_sql_list(struct db *db, const char *type, int64_t after_id)
{
    Pretune__Listing *listing = NEW(Pretune__Listing);
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT id, hits, created_unix_ms, "
                                 "(SELECT total(length(data)) FROM plans WHERE entry = id) "
                                 "FROM entries WHERE id > ?1 AND ?2 IN ('', type) ORDER BY id",
                                 DB_INT(after_id), DB_TEXT(type));

    pretune__listing__init(listing);
    while (listing->n_entries < LIST_PAGE_ENTRIES && db_step(db, row)) {
        Pretune__Entry *entry = entry_sql_read_entry(db, sqlite3_column_int64(row, 0), false);
        if (!entry)
            continue;
        Pretune__ListedEntry *listed = NEW(Pretune__ListedEntry);
        pretune__listed_entry__init(listed);
        listed->id = sqlite3_column_int64(row, 0);
        listed->hits = (uint64_t)sqlite3_column_int64(row, 1);
        listed->created_unix_ms = sqlite3_column_int64(row, 2);
        listed->plan_bytes = (uint64_t)sqlite3_column_int64(row, 3);
        listed->entry = entry;
        read_graphs(db, listed);
        APPEND(listing->entries, listing->n_entries) = listed;
    }
    return listing;
}

Pretune__Digest *entry_sql_digest(struct db *db, const char *gpu)
{
    Pretune__Digest *digest = NEW(Pretune__Digest);
    /* A ban must not be missed for a damaged key, so the copies count too. */
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT problem FROM environments CROSS JOIN bans ON "
                 "environment = environments.id WHERE gpu = ?1 UNION "
                 "SELECT problem FROM environment_copies v CROSS JOIN ban_copies ON "
                 "environment = v.id WHERE gpu = ?1 UNION ALL "
                 "SELECT problem FROM environments CROSS JOIN entries ON "
                 "environment = environments.id WHERE gpu = ?1",
                 DB_TEXT(gpu));
    size_t count = 0;

    pretune__digest__init(digest);
    digest->hashes = NEW_ARRAY(uint32_t, MAX_DIGEST_ENTRIES);
    while (count <= MAX_DIGEST_ENTRIES && db_step(db, row))
        digest->hashes[count++] = key_hash(db_peek(row, 0));
    digest->complete = count <= MAX_DIGEST_ENTRIES;
    digest->n_hashes = digest->complete ? count : 0;
    qsort(digest->hashes, digest->n_hashes, sizeof *digest->hashes, key_compare_hashes);
    return digest;
}
