/* Which attention shapes leave cuDNN, with a stand-in for PyTorch. */
#include "tests/support/preloading.h"

PRELOAD_SUITE(attention_choice, 60);

/* The stand-in's cuDNN cannot run a length of 1. */
#define LENGTHS                                                                        \
    "attention=101", "attention=1", "attention=102", "attention=103", "attention=104", \
        "attention=101", "attention=105", "attention=104"
#define STOCK "true\nfalse\ntrue\ntrue\ntrue\ntrue\ntrue\ntrue\n"
#define MOVED "true\nfalse\ntrue\ntrue\nfalse\ntrue\nfalse\nfalse\n"
#define ATTENTION "attention_forward q=8x12x99x64"

Test(attention_choice, the_fourth_length_is_moved_and_the_last_line_says_so)
{
    struct run run =
        CLI("run", "--no-daemon", "--trace", in_folder("trace"), FRAMEWORK, "torch=", LENGTHS);
    json_t *events = json_lines(read_text(in_folder("trace")));

    cr_expect_str_eq(RUN(FRAMEWORK, "torch=", LENGTHS).out, STOCK);
    cr_expect_str_eq(run.out, MOVED);
    assert_contains(run.err, "attention kernels took the place of cuDNN's for 2 new shapes");
    cr_expect_str_eq(text_at(events, "1.event"), "attention_moved");
    cr_expect_eq(int_at(events, "1.q.2"), 105);
}

#define OUTPUT_OF(...) CLI("run", "--no-daemon", __VA_ARGS__, LENGTHS).out

Test(attention_choice, nothing_is_moved_against_the_programs_or_the_users_wish)
{
    cr_expect_str_eq(OUTPUT_OF(FRAMEWORK, "torch=picked"), STOCK);
    cr_expect_str_eq(OUTPUT_OF(FRAMEWORK, "torch=deterministic"), STOCK);
    cr_expect_str_eq(OUTPUT_OF(FRAMEWORK, "torch=tracing"), STOCK);
    cr_expect_str_eq(OUTPUT_OF("--lock", in_folder("lock"), FRAMEWORK, "torch="), STOCK);
    cr_expect_str_eq(OUTPUT_OF("--record", in_folder("record"), FRAMEWORK, "torch="), STOCK);
    cr_expect_str_eq(OUTPUT_OF("env", "TORCH_CUDNN_SDPA_AVOID_RECOMPILE=1", FRAMEWORK, "torch="),
                     STOCK);
    cr_expect_str_eq(OUTPUT_OF("env", "PRETUNE_DISABLE=attention_forward", FRAMEWORK, "torch="),
                     STOCK);
    cr_expect_str_eq(OUTPUT_OF("env", "PRETUNE_DISABLE=all", FRAMEWORK, "torch="), STOCK);
}

Test(attention_choice, strict_allows_a_miss_of_attention_once_lengths_change)
{
    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_contains(CLI("run", "--strict", FRAMEWORK, "torch=", ATTENTION).err,
                    "--strict: no answer");
    json_t *summary = summary_of(PRELOADED("--strict", FRAMEWORK, "torch=", LENGTHS, ATTENTION));
    cr_expect(int_at(summary, "misses") == 1 && int_at(summary, "attention_moved") == 2);
}
