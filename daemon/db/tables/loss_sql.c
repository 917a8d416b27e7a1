#include "daemon/db/tables/loss_sql.h"

#include "daemon/base/log.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define MAX_SHOWN 1000

static void record(struct db *db, const char *what, struct db_value count)
{
    DB_RUN(db,
           "INSERT INTO losses VALUES (?1, ?2, ?3) "
           "ON CONFLICT DO UPDATE SET count = count + ?2, last_unix_ms = ?3",
           DB_TEXT(what), count, DB_INT(clock_unix_ms()));
}

void loss_sql_describe(struct db *db, const char *format, ...)
{
    struct error sentence;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence.message, sizeof sentence.message, format, arguments);
    va_end(arguments);
    error_set(&sentence, STATUS_OK, "%s", sentence.message);
    record(db, sentence.message, DB_NULL);
    log_error("%s", sentence.message);
}

void loss_sql_count(struct db *db, const char *things, int64_t count)
{
    char what[64];

    snprintf(what, sizeof what, "damaged %s removed so far", things);
    if (count > 0)
        record(db, what, DB_INT(count));
}

void loss_sql_clear(struct db *db)
{
    DB_ASK(db, "DELETE FROM losses");
}

void loss_sql_read(struct db *db, Pretune__DatabaseStats *stats)
{
    sqlite3_stmt *row = db_bind(db, "SELECT sentence FROM loss_sentences", NULL, 0);
    size_t more = 0;
    struct error printable;

    while (db_step(db, row)) {
        error_set(&printable, STATUS_OK, "%s", db_peek(row, 0));
        if (stats->n_losses < MAX_SHOWN)
            APPEND(stats->losses, stats->n_losses) = must_strdup(printable.message);
        else
            more++;
    }
    if (more)
        APPEND(stats->losses, stats->n_losses) =
            must_format("the database's table losses has %zu earlier ones", more);
}
