/* The file that records travel in. Numbers are little-endian.
 *
 *     "PTBUNDLE", the version in 4 bytes
 *     for each record: its length in 4 bytes, and a packed Record
 *     4 zero bytes, and XXH3_64bits of all the bytes so far */
#pragma once

#include <stdio.h>

#include "proto/base/error.h"

#define BUNDLE_SUFFIX ".bundle"

/* Write errors are the stream's, for the caller to check. */
struct bundle_writer {
    FILE *stream;
    void *checksum;
};
struct bundle_writer bundle_begin(FILE *stream);
void bundle_add(struct bundle_writer *writer, ProtobufCBinaryData record);
/* Returns the checksum. */
uint64_t bundle_end(struct bundle_writer *writer);
/* Ends it without its tail, so that no reader accepts it. */
void bundle_abandon(struct bundle_writer *writer);

/* Calls `take` with each record, which is only borrowed, until it fails. The records are not to be
 * trusted before this has returned true. The bundle must end with the stream, or after `bytes`
 * unless that is UINT64_MAX. `name` is for messages. */
typedef bool bundle_taker(void *context, ProtobufCBinaryData record, struct error *error);
bool bundle_read(FILE *stream, uint64_t bytes, const char *name, bundle_taker *take, void *context,
                 struct error *error);
bool bundle_read_file(const char *path, bundle_taker *take, void *context, struct error *error);

/* For an early refusal: whether a file with these first bytes can be a bundle. */
bool bundle_check_start(const void *start, size_t bytes, const char *name, struct error *error);

struct bundle_paths {
    char **items;
    size_t count;
};

/* Appends the path, or if it is a folder its bundles, by name. */
bool bundle_find(const char *path, struct bundle_paths *paths, struct error *error);
void bundle_paths_free(struct bundle_paths *paths);

/* Equal records have equal fingerprints. */
uint64_t bundle_fingerprint(ProtobufCBinaryData record);
