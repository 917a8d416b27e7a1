/* This module writes and reads bundles, the files in which records travel between caches. Their
 * numbers are little-endian:
 *
 *     "PTBUNDLE", the version in 4 bytes
 *     for each record: its length in 4 bytes, and a packed Record
 *     4 zero bytes, and XXH3_64bits of all the bytes so far
 *
 * Streams stay the caller's, and are read and written on the calling thread. The module does not
 * look inside a record. It aborts if memory runs out, so it is for the executables only. */
#pragma once

#include <stdio.h>

#include "proto/base/error.h"

#define BUNDLE_SUFFIX ".bundle"

/* A writer must be ended with bundle_end() or bundle_abandon(), which free its state. The caller
 * checks the stream for write errors. */
struct bundle_writer {
    FILE *stream;
    void *checksum;
};

/* Writes the head of a bundle. */
struct bundle_writer bundle_begin(FILE *stream);
void bundle_add(struct bundle_writer *writer, ProtobufCBinaryData record);

/* Writes the tail, and returns the checksum. */
uint64_t bundle_end(struct bundle_writer *writer);

/* Ends the bundle without its tail, so that no reader accepts it. */
void bundle_abandon(struct bundle_writer *writer);

/* Receives one packed record, which is borrowed for the call. After it has failed it is not called
 * again, and the reading fails. */
typedef bool bundle_taker(void *context, ProtobufCBinaryData record, struct error *error);

/* Calls `take` with each record. The checksum comes last, so the records must not be trusted before
 * this has returned true. The bundle must end with the stream, or after `bytes` unless that is
 * UINT64_MAX. Messages call it `name`. */
bool bundle_read(FILE *stream, uint64_t bytes, const char *name, bundle_taker *take, void *context,
                 struct error *error);
bool bundle_read_file(const char *path, bundle_taker *take, void *context, struct error *error);

/* Fails unless a file with these first bytes can be a bundle, so that a wrong file is refused
 * early. */
bool bundle_check_start(const void *start, size_t bytes, const char *name, struct error *error);

struct bundle_paths {
    char **items;
    size_t count;
};

/* Appends a copy of the path. If it is a folder, it appends the bundles in it, in the order of
 * their names. */
bool bundle_find(const char *path, struct bundle_paths *paths, struct error *error);
void bundle_paths_free(struct bundle_paths *paths);

/* Returns the hash of a packed record that a Comparison message holds. */
uint64_t bundle_fingerprint(ProtobufCBinaryData record);
