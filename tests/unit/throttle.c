/* Waiting for a GPU that has lowered its clock. The readings are an H100's. */
#include "daemon/worker/measure/throttle.h"
#include "proto/base/memory.h"
#include "tests/unit/helpers.h"

/* The last reading stays. */
struct script {
    const uint32_t *readings;
    size_t count;
    size_t reads;
};

static uint32_t read_next(void *context)
{
    struct script *script = context;
    size_t index = script->reads++;

    return script->readings[index < script->count ? index : script->count - 1];
}

Test(throttle, the_power_limit_is_told_from_the_usual_wavering)
{
    static const uint32_t usual[] = {1979, 1984, 2057, 1974, 1950, 1896};
    static const uint32_t limited[] = {1847, 1769, 1638, 1545, 1438};
    struct throttle throttle = {0};

    for (size_t i = 0; i < COUNT_OF(usual); i++)
        cr_expect_not(throttle_is_slow(&throttle, usual[i]), "%u MHz", usual[i]);
    for (size_t i = 0; i < COUNT_OF(limited); i++)
        cr_expect(throttle_is_slow(&throttle, limited[i]), "%u MHz", limited[i]);
}

Test(throttle, a_clock_that_rises_or_cannot_be_read_is_not_slow)
{
    static const uint32_t readings[] = {0, 345, 810, 1979, 0};
    struct throttle throttle = {0};

    for (size_t i = 0; i < COUNT_OF(readings); i++)
        cr_expect_not(throttle_is_slow(&throttle, readings[i]), "%u MHz", readings[i]);
    cr_expect(throttle_is_slow(&throttle, 1545));
}

Test(throttle, a_wait_ends_when_the_clock_is_back)
{
    static const uint32_t readings[] = {1545, 1638, 1769, 1950, 1979};
    struct script script = {readings, COUNT_OF(readings), 0};
    struct throttle throttle = {2057};

    throttle_wait(&throttle, read_next, &script);
    cr_expect_eq(script.reads, 4);
    cr_expect(throttle_is_slow(&throttle, 1769));
}

Test(throttle, a_clock_that_stays_low_is_waited_for_once)
{
    struct script script = {(const uint32_t[]){1410}, 1, 0};
    struct throttle throttle = {2057};

    throttle_wait(&throttle, read_next, &script);
    cr_expect_not(throttle_is_slow(&throttle, 1410));
    cr_expect(throttle_is_slow(&throttle, 1200));
}
