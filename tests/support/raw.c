#include "tests/support/raw.h"

#include <dirent.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "proto/wire/message.h"

struct stream raw_connect(void)
{
    struct stream stream = {.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct sockaddr_un address;
    struct error error;

    cr_assert(path_to_socket_address(getenv("PRETUNE_SOCKET"), &address, &error));
    cr_assert_eq(connect(stream.fd, (struct sockaddr *)&address, sizeof address), 0);
    return stream;
}

void raw_send(struct stream *stream, const Pretune__Request *request)
{
    struct error error;

    cr_assert(stream_send(stream, &request->base, NO_DEADLINE, &error), "%s", error.message);
}

void raw_send_bytes(struct stream *stream, const void *data, size_t bytes)
{
    cr_assert_eq(send(stream->fd, data, bytes, MSG_NOSIGNAL), (ssize_t)bytes);
}

Pretune__Request raw_request(uint64_t id, Pretune__Query *query)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    request.version = PROTOCOL_VERSION;
    request.id = id;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = query;
    return request;
}

Pretune__Query raw_query(Pretune__Mode mode, size_t count, const char *const *problems)
{
    Pretune__Query query = PRETUNE__QUERY__INIT;

    query.mode = mode;
    query.n_problems = count;
    query.problems = (char **)problems;
    return query;
}

void raw_ask(struct stream *stream, uint64_t id, Pretune__Mode mode, size_t count,
             const char *const *problems)
{
    Pretune__Query query = raw_query(mode, count, problems);
    Pretune__Request request = raw_request(id, &query);

    raw_send(stream, &request);
}

const Pretune__Response *raw_receive(struct stream *stream)
{
    static Pretune__Response *last;
    struct error error;

    message_free(last);
    last = stream_receive(stream, &pretune__response__descriptor, NO_DEADLINE, &error);
    cr_assert(last, "%s", error.message);
    return last;
}

const Pretune__Response *raw_expect(struct stream *stream, uint64_t id, uint32_t position,
                                    Pretune__Status status)
{
    const Pretune__Response *got = raw_receive(stream);

    cr_assert(got->id == id && got->position == position && got->status == status &&
                  got->version == 1,
              "got id %d, position %u, status %d: %s", (int)got->id, got->position, got->status,
              got->message);
    return got;
}

void raw_expect_closed(struct stream *stream)
{
    struct error error;

    cr_assert(!stream_receive(stream, &pretune__response__descriptor, NO_DEADLINE, &error));
    cr_assert_eq(error.status, STATUS_NO_DAEMON);
    stream_close(stream);
    assert_exit(CLI("stats"), 0);
}

int count_descriptors(pid_t pid)
{
    DIR *folder = opendir(format("/proc/%d/fd", pid));
    int count = 0;

    cr_assert(folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

int64_t memory_kib(pid_t pid, const char *name)
{
    const char *line = strstr(read_text(format("/proc/%d/status", pid)), name);

    cr_assert(line);
    return line ? strtoll(line + strlen(name) + 1, NULL, 10) : 0;
}
