/* How a stream waits for its peer. */
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/wire/stream.h"
#include "tests/unit/helpers.h"

/* Of 10,000 waits, where a spin succeeds once in `period`. */
static unsigned count_spins(struct pace *pace, unsigned period)
{
    unsigned spins = 0;

    for (int i = 0; i < 10000; i++) {
        if (pace_take_spin(pace))
            pace_note_spin(pace, ++spins % period == 0);
    }
    return spins;
}

Test(pace, spinning_goes_on_while_one_spin_in_three_succeeds)
{
    cr_expect_eq(count_spins(&(struct pace){0}, 3), 10000);
}

Test(pace, spins_in_vain_grow_rare_and_one_success_brings_them_back)
{
    struct pace pace = {0};

    cr_expect_leq(count_spins(&pace, UINT32_MAX), 20);
    cr_expect_geq(count_spins(&pace, 1), 10000 - 2048);
}

Test(pace, a_queue_ends_eager_waiting_and_one_long_job_does_not)
{
    struct pace pace = {.mean_wait_us = 50};

    pace_note_wait(&pace, 3e6);
    cr_expect(pace_is_prompt(&pace));
    for (int i = 0; i < 100; i++)
        pace_note_wait(&pace, 800);
    cr_expect(!pace_is_prompt(&pace));
    for (int i = 0; i < 16; i++)
        pace_note_wait(&pace, 70);
    cr_expect(pace_is_prompt(&pace));
}

static struct stream near, far;
static struct error error;

static void open_pair(void)
{
    int ends[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    near.fd = ends[0];
    far.fd = ends[1];
    stream_make_eager(&near);
    cr_assert(near.is_eager);
}

static void close_pair(void)
{
    stream_close(&near);
    stream_close(&far);
}

TestSuite(eager_stream, .init = open_pair, .fini = close_pair);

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

Test(eager_stream, outwaits_its_spin_and_its_nap)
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

Test(eager_stream, an_answer_that_was_already_there_is_no_successful_spin)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    near.pace.spins_in_vain = 5;
    cr_assert(stream_send(&far, &request.base, NO_DEADLINE, &error));
    Pretune__Request *received = receive_by(NO_DEADLINE);
    cr_assert(received, "%s", error.message);
    cr_expect_eq(near.pace.spins_in_vain, 5);
    message_free(received);
}

Test(eager_stream, gives_up_on_a_silent_peer_only_after_the_deadline)
{
    for (int64_t wait_ms = 0; wait_ms <= 60; wait_ms += 60) {
        int64_t deadline_ms = clock_ms() + wait_ms;
        cr_assert_null(receive_by(deadline_ms));
        cr_expect_eq(error.status, STATUS_TIMEOUT);
        cr_expect_geq(clock_ms(), deadline_ms);
    }
}

Test(eager_stream, notices_a_peer_that_left_with_the_request_unread)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    cr_assert(stream_send(&near, &request.base, NO_DEADLINE, &error));
    stream_close(&far);
    cr_assert_null(receive_by(NO_DEADLINE));
    cr_expect_eq(error.status, STATUS_NO_DAEMON);
}
