/* How a blocking stream waits for its peer. */
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/wire/message.h"
#include "proto/wire/stream.h"
#include "tests/unit/helpers.h"

static struct stream near, far;
static struct error error;

static void open_pair(void)
{
    int ends[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    near.fd = ends[0];
    far.fd = ends[1];
}

static void close_pair(void)
{
    stream_close(&near);
    stream_close(&far);
}

TestSuite(stream, .init = open_pair, .fini = close_pair);

static Pretune__Request *receive_by(int64_t deadline_ms)
{
    return stream_receive(&near, &pretune__request__descriptor, deadline_ms, &error);
}

static void *send_late(void *request)
{
    usleep(100000);
    stream_send(&far, request, NO_DEADLINE, &(struct error){0});
    return NULL;
}

Test(stream, waits_for_a_late_message)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    pthread_t sender;

    request.id = 7;
    cr_assert_eq(pthread_create(&sender, NULL, send_late, &request), 0);
    Pretune__Request *received = receive_by(NO_DEADLINE);
    pthread_join(sender, NULL);
    cr_assert(received, "%s", error.message);
    cr_expect_eq(received->id, 7);
    message_free(received);
}

Test(stream, gives_up_on_a_silent_peer_only_after_the_deadline)
{
    for (int64_t wait_ms = 0; wait_ms <= 60; wait_ms += 60) {
        int64_t deadline_ms = clock_ms() + wait_ms;
        cr_assert_null(receive_by(deadline_ms));
        cr_expect_eq(error.status, STATUS_TIMEOUT);
        cr_expect_geq(clock_ms(), deadline_ms);
    }
}

Test(stream, notices_a_peer_that_left_with_the_request_unread)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    cr_assert(stream_send(&near, &request.base, NO_DEADLINE, &error));
    stream_close(&far);
    cr_assert_null(receive_by(NO_DEADLINE));
    cr_expect_eq(error.status, STATUS_NO_DAEMON);
}
