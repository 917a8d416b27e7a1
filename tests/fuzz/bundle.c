/* A bundle, whose records are checked and merged as in an import. That happens before the checksum
 * is read, so a wrong one hides nothing from the fuzzer. */
#include "proto/storage/bundle.h"

#include "daemon/db/file/schema.h"
#include "daemon/db/merge/records.h"
#include "daemon/policy/record_validate.h"
#include "proto/wire/message.h"
#include "tests/fuzz/fuzz.h"

static struct db db;

/* What a node has taken in, another takes from it. */
static void check_export(const Pretune__Entry *key)
{
    Pretune__Record *stored = records_read(&db, key, true);
    ProtobufCBinaryData packed = message_pack(&stored->base);
    struct error error;
    Pretune__Record *again = record_validate(packed, &error);

    HOLDS(again);
    message_free(again);
    message_free(stored);
    free(packed.data);
}

static bool take(void *context, ProtobufCBinaryData packed, struct error *error)
{
    Pretune__Record *record = record_validate(packed, error);

    if (!record)
        return false;
    if (records_merge(&db, record, context))
        check_export(record->entry);
    message_free(record);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    Pretune__Imported imported = PRETUNE__IMPORTED__INIT;
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    struct error error = {STATUS_OK, ""};
    FILE *stream = must(fmemopen((void *)data, bytes, "r"));

    HOLDS(db.handle || schema_open(&db, ":memory:", SCHEMA_LATEST, &error));
    imported.added = &added;
    db_begin(&db, false);
    HOLDS(bundle_read(stream, UINT64_MAX, "input", take, &imported, &error) || *error.message);
    db.discards = true;
    HOLDS(db_end(&db, &error));
    fclose(stream);
    return 0;
}
