/* Frames on a socket of the test's own, as a client in another language would send them. */
#pragma once

#include "proto/base/limits.h"
#include "proto/wire/stream.h"
#include "tests/support/harness.h"

/* To PRETUNE_SOCKET. */
struct stream raw_connect(void);

void raw_send(struct stream *stream, const Pretune__Request *request);
void raw_send_bytes(struct stream *stream, const void *data, size_t bytes);

/* It borrows the query. */
Pretune__Request raw_request(uint64_t id, Pretune__Query *query);
Pretune__Query raw_query(Pretune__Mode mode, size_t count, const char *const *problems);
void raw_ask(struct stream *stream, uint64_t id, Pretune__Mode mode, size_t count,
             const char *const *problems);

/* The next response, which lasts until the one after it. */
const Pretune__Response *raw_receive(struct stream *stream);
const Pretune__Response *raw_expect(struct stream *stream, uint64_t id, uint32_t position,
                                    Pretune__Status status);

/* The daemon has closed it, and still serves others. */
void raw_expect_closed(struct stream *stream);

/* Of a process, from /proc. The name is one such as "VmRSS". */
int count_descriptors(pid_t pid);
int64_t memory_kib(pid_t pid, const char *name);
