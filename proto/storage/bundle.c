#include "proto/storage/bundle.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/wire/frame.h"

#define MAGIC "PTBUNDLE"
#define NOT_A_BUNDLE "is not a bundle, as pretune export writes them"
#define MAGIC_BYTES (sizeof MAGIC - 1)

static XXH3_state_t *new_checksum(void)
{
    XXH3_state_t *checksum = must(XXH3_createState());

    XXH3_64bits_reset(checksum);
    return checksum;
}

static void put(struct bundle_writer *writer, const void *data, size_t bytes)
{
    XXH3_64bits_update(writer->checksum, data, bytes);
    fwrite(data, 1, bytes, writer->stream);
}

static void put_number(struct bundle_writer *writer, uint32_t number)
{
    put(writer, &(uint32_t){htole32(number)}, sizeof number);
}

struct bundle_writer bundle_begin(FILE *stream)
{
    struct bundle_writer writer = {stream, new_checksum()};

    put(&writer, MAGIC, MAGIC_BYTES);
    put_number(&writer, BUNDLE_VERSION);
    return writer;
}

void bundle_add(struct bundle_writer *writer, ProtobufCBinaryData record)
{
    put_number(writer, (uint32_t)record.len);
    put(writer, record.data, record.len);
}

uint64_t bundle_end(struct bundle_writer *writer)
{
    put_number(writer, 0);
    uint64_t checksum = XXH3_64bits_digest(writer->checksum);
    put(writer, &(uint64_t){htole64(checksum)}, sizeof checksum);
    bundle_abandon(writer);
    return checksum;
}

void bundle_abandon(struct bundle_writer *writer)
{
    XXH3_freeState(writer->checksum);
}

struct source {
    FILE *stream;
    uint64_t left;
    XXH3_state_t *checksum;
    struct buffer record;
};

static bool get(struct source *source, void *data, size_t bytes, struct error *error)
{
    if (bytes > source->left || fread(data, 1, bytes, source->stream) != bytes)
        return ferror(source->stream)
                   ? fail(error, STATUS_INVALID, "cannot be read: %m")
                   : fail(error, STATUS_INVALID, "is cut short or damaged; copy it again");
    source->left -= bytes;
    XXH3_64bits_update(source->checksum, data, bytes);
    return true;
}

static bool get_number(struct source *source, uint32_t *number, struct error *error)
{
    if (!get(source, number, sizeof *number, error))
        return false;
    *number = le32toh(*number);
    return true;
}

static bool read_head(struct source *source, struct error *error)
{
    char magic[MAGIC_BYTES];
    uint32_t version;

    if (!get(source, magic, sizeof magic, error) || memcmp(magic, MAGIC, sizeof magic) != 0)
        return ferror(source->stream) ? false : fail(error, STATUS_INVALID, NOT_A_BUNDLE);
    return get_number(source, &version, error) &&
           (version == BUNDLE_VERSION ||
            fail(error, STATUS_INVALID,
                 "is damaged or from a newer pretune (format %" PRIu32 "; this one reads %d)",
                 version, BUNDLE_VERSION));
}

static bool read_record(struct source *source, ProtobufCBinaryData *record, struct error *error)
{
    uint32_t bytes;

    if (!get_number(source, &bytes, error))
        return false;
    if (bytes > MAX_RECORD_BYTES)
        return fail(error, STATUS_INVALID, "is damaged: a record is over the limit of %s",
                    text_size(MAX_RECORD_BYTES).text);
    if (!buffer_reserve(&source->record, (size_t)bytes + 1))
        must(NULL);
    *record = (ProtobufCBinaryData){bytes, source->record.data};
    return get(source, record->data, bytes, error);
}

static bool read_tail(struct source *source, struct error *error)
{
    uint64_t expected = XXH3_64bits_digest(source->checksum);
    uint64_t checksum;

    if (!get(source, &checksum, sizeof checksum, error))
        return false;
    if (le64toh(checksum) != expected)
        return fail(error, STATUS_INVALID, "is damaged: its checksum does not match");
    return source->left == 0 || getc(source->stream) == EOF ||
           fail(error, STATUS_INVALID, "has more bytes after its end; bundles cannot be joined");
}

/* A bad record is most likely damage, which only the checksum can tell. */
static bool read_all(struct source *source, bundle_taker *take, void *context, struct error *error)
{
    ProtobufCBinaryData record;
    struct error refusal;
    uint64_t taken = 0;
    bool refused = false;

    while (read_record(source, &record, error)) {
        if (record.len == 0)
            return read_tail(source, error) &&
                   (!refused ||
                    fail(error, refusal.status, "has a bad record, number %" PRIu64 ": %s", taken,
                         refusal.message));
        if (!refused) {
            taken++;
            refused = !take(context, record, &refusal);
        }
    }
    return false;
}

bool bundle_read(FILE *stream, uint64_t bytes, const char *name, bundle_taker *take, void *context,
                 struct error *error)
{
    struct source source = {stream, bytes, new_checksum(), .record = {0}};
    bool ok = read_head(&source, error) && read_all(&source, take, context, error);

    XXH3_freeState(source.checksum);
    buffer_free(&source.record);
    return ok || fail(error, error->status, "%.300s %s", name, error->message);
}

bool bundle_read_file(const char *path, bundle_taker *take, void *context, struct error *error)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return fail(error, STATUS_INVALID, "cannot read %.400s: %m", path);
    bool ok = bundle_read(file, UINT64_MAX, path, take, context, error);
    fclose(file);
    return ok;
}

bool bundle_check_start(const void *start, size_t bytes, const char *name, struct error *error)
{
    return (bytes >= MAGIC_BYTES && memcmp(start, MAGIC, MAGIC_BYTES) == 0) ||
           fail(error, STATUS_INVALID, "%.300s " NOT_A_BUNDLE, name);
}

static int is_bundle(const struct dirent *file)
{
    return fnmatch("*" BUNDLE_SUFFIX, file->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

bool bundle_find(const char *path, struct bundle_paths *paths, struct error *error)
{
    struct dirent **files;
    int count = scandir(path, &files, is_bundle, alphasort);

    if (count < 0 && errno != ENOTDIR)
        return fail(error, STATUS_INVALID, "cannot read %.400s: %m", path);
    if (count < 0) {
        APPEND(paths->items, paths->count) = must_strdup(path);
        return true;
    }
    for (int i = 0; i < count; i++) {
        APPEND(paths->items, paths->count) = must_format("%s/%s", path, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    return true;
}

void bundle_paths_free(struct bundle_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (struct bundle_paths){0};
}

uint64_t bundle_fingerprint(ProtobufCBinaryData record)
{
    return XXH3_64bits(record.data, record.len);
}
