#include "daemon/db/tables/kernel_cache_sql.h"

#include "daemon/db/tables/damage.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/problem/problem.h"
#include "proto/problem/topology.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

Pretune__Entry *kernel_cache_sql_read_topology(struct db *db, int64_t environment_id,
                                               const char *topology)
{
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT k.candidates, k.rowid, k.environment = ?1 AND k.topology = ?2, "
                 "k.checksum = xxh3(k.candidates) FROM kernel_caches found "
                 "LEFT JOIN kernel_caches k NOT INDEXED ON k.rowid = found.rowid "
                 "WHERE found.environment = ?1 AND found.topology = ?2",
                 DB_INT(environment_id), DB_TEXT(topology));
    Pretune__Entry *ranking = NULL;

    while (db_step(db, row)) {
        if (!sqlite3_column_int(row, 2))
            damage_fail(db, "a kernel cache's key");
        else if (!sqlite3_column_int(row, 3))
            damage_note(DAMAGED_KERNEL_CACHE, sqlite3_column_int64(row, 1), topology);
        else
            ranking = db_message(row, 0, &pretune__entry__descriptor);
    }
    return ranking;
}

/* Drops the unverified kernel caches. Their candidates stay, and are compiled for each size. */
static void drop_unverified(Pretune__Entry *ranking)
{
    for (size_t i = 0; ranking && i < ranking->n_candidates; i++) {
        ProtobufCBinaryData *kernels = &ranking->candidates[i]->kernel_cache;
        if (!topology_kernels_are_verified(*kernels)) {
            free(kernels->data);
            *kernels = (ProtobufCBinaryData){0};
        }
    }
}

static bool has_verified(const Pretune__Entry *ranking)
{
    for (size_t i = 0; i < ranking->n_candidates; i++)
        if (topology_kernels_are_verified(ranking->candidates[i]->kernel_cache))
            return true;
    return false;
}

static bool can_be_verified(const char *problem)
{
    struct problem parsed;
    struct error ignored;

    return problem_parse(problem, &parsed, &ignored) && parsed.graph.operation_count > 0;
}

Pretune__Entry *kernel_cache_sql_read(struct db *db, const Pretune__Environment *environment,
                                      const char *problem)
{
    if (!can_be_verified(problem))
        return NULL;
    char *topology = must(topology_of(problem));
    Pretune__Entry *ranking =
        kernel_cache_sql_read_topology(db, environment_sql_find(db, environment), topology);

    free(topology);
    drop_unverified(ranking);
    return ranking;
}

static bool write_ranking(struct db *db, int64_t environment_id, const char *topology,
                          const char *type, const Pretune__Entry *ranking, bool always)
{
    Pretune__Plan stored = PRETUNE__PLAN__INIT;

    plan_set_data(&stored, message_pack(&ranking->base));
    DB_RUN(db,
           "INSERT INTO kernel_caches VALUES (?1, ?2, ?3, ?4, ?5) "
           "ON CONFLICT DO UPDATE SET candidates = ?4, checksum = ?5 "
           "WHERE ?6 OR (length(?4), ?5) > (length(candidates), checksum)",
           DB_INT(environment_id), DB_TEXT(topology), DB_TEXT(type), DB_BLOB(stored.data),
           DB_INT(stored.checksum), DB_INT(always));
    free(stored.data.data);
    return db_changed(db);
}

bool kernel_cache_sql_merge(struct db *db, int64_t environment_id, const Pretune__Record *record)
{
    Pretune__Entry *stored =
        kernel_cache_sql_read_topology(db, environment_id, record->entry->problem);
    int gain = stored ? has_verified(record->kernels) - has_verified(stored) : 1;

    message_free(stored);
    return record->kernels->n_candidates > 0 && gain >= 0 &&
           write_ranking(db, environment_id, record->entry->problem, record->entry->type,
                         record->kernels, gain > 0);
}

static Pretune__Candidate *find_same(const Pretune__Entry *ranking,
                                     const Pretune__Candidate *wanted)
{
    for (size_t i = 0; i < ranking->n_candidates; i++)
        if (candidate_same(ranking->candidates[i], wanted))
            return ranking->candidates[i];
    return NULL;
}

/* Appends the candidates of `order` that `merged` lacks, as far as the limits allow. Where `newest`
 * has the same choice, its copy is used. `merged` only borrows them. */
static void append(Pretune__Entry *merged, const Pretune__Entry *order,
                   const Pretune__Entry *newest)
{
    for (size_t i = 0; order && i < order->n_candidates; i++) {
        Pretune__Candidate *newer = find_same(newest, order->candidates[i]);
        if (find_same(merged, order->candidates[i]) || merged->n_candidates == MAX_CACHED_KERNELS)
            continue;
        merged->candidates[merged->n_candidates++] = newer ? newer : order->candidates[i];
        if (pretune__entry__get_packed_size(merged) > MAX_KERNEL_CACHE_BYTES)
            merged->n_candidates--;
    }
}

/* A worker sends a candidate's kernel cache only if it has added to it. This moves the others from
 * the stored ranking `before` into the new one. */
static void take_stored_kernels(Pretune__Entry *ranking, Pretune__Entry *before)
{
    for (size_t i = 0; before && i < ranking->n_candidates; i++) {
        Pretune__Candidate *candidate = ranking->candidates[i];
        Pretune__Candidate *stored = find_same(before, candidate);
        if (stored && candidate->outcome == OUTCOME_RANKED && candidate->kernel_cache.len == 0) {
            free(candidate->kernel_cache.data);
            candidate->kernel_cache = stored->kernel_cache;
            stored->kernel_cache = (ProtobufCBinaryData){0};
        }
    }
}

void kernel_cache_sql_write(struct db *db, const Pretune__Entry *entry)
{
    Pretune__Entry *before = kernel_cache_sql_read(db, entry->environment, entry->problem);
    int64_t environment_id = environment_sql_write(db, entry->environment);
    Pretune__Candidate *candidates[MAX_CACHED_KERNELS];
    Pretune__Entry merged = PRETUNE__ENTRY__INIT;
    char *topology = must(topology_of(entry->problem));

    take_stored_kernels(entry->topology, before);
    merged.problem = entry->topology->problem;
    merged.candidates = candidates;
    append(&merged, entry->measured ? entry->topology : before, entry->topology);
    append(&merged, entry->measured ? before : entry->topology, entry->topology);
    if (merged.n_candidates > 0)
        write_ranking(db, environment_id, topology, entry->type, &merged, true);
    free(topology);
    message_free(before);
}
