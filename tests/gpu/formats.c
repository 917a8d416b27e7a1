/* PyTorch's logs give the problems that the preload asks for when the same program runs. */
#include "tests/gpu/fixture.h"
#include "tests/support/lists.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(logs, 120);

#define PROGRAM "python3", in_build("tests/logged_layers.py")
#define CUDNN_LOG(name) "CUDNN_LOGLEVEL_DBG=3", format("CUDNN_LOGDEST_DBG=%s", in_folder(name))
#define LT_LOG(level, name) \
    format("CUBLASLT_LOG_LEVEL=%d", level), format("CUBLASLT_LOG_FILE=%s", in_folder(name))
#define LEGACY "TORCH_CUDNN_V8_API_DISABLED=1"
#define RECORDED(name, ...) \
    PRELOADED_START("--frozen", "--record", in_folder(name), "--", "env", __VA_ARGS__)

/* `files` are patterns within the test's folder. */
static const char *sorted_problems(const char *files)
{
    struct run run = SHELL("cd $1 && $0 problems $2 | sort", in_folder(""), files);

    cr_expect_str_empty(run.err, "%s: %s", files, run.err);
    return run.out;
}

static void expect_recorded(const char *logs, const char *record, size_t least)
{
    const char *logged = sorted_problems(logs);
    const char *recorded = sorted_problems(record);

    cr_expect(strcmp(logged, recorded) == 0 && count_lines(recorded) >= least,
              "%s give:\n%s\nand %s has:\n%s", logs, logged, record, recorded);
}

Test(logs, give_what_a_run_records)
{
    require_gpu(NULL);
    if (RUN("python3", "-c", "import importlib.util as u; exit(not u.find_spec('torch'))")
            .exit_code)
        SKIP("needs a python3 with PyTorch");
    /* Otherwise cuBLASLt's log has only the product that has a bias. */
    setenv("TORCH_BLAS_PREFER_CUBLASLT", "1", 1);
    struct run runs[] = {
        RECORDED("graph.record", PROGRAM, "graphs"),
        RECORDED("legacy.record", LEGACY, PROGRAM),
        run_start(
            ARGUMENTS("env", CUDNN_LOG("graph.log"), LT_LOG(2, "traces.log"), PROGRAM, "graphs"),
            NULL),
        run_start(
            ARGUMENTS("env", LEGACY, CUDNN_LOG("legacy.log"), LT_LOG(5, "calls.log"), PROGRAM),
            NULL),
        run_start(
            ARGUMENTS("env", "PYTORCH_TUNABLEOP_ENABLED=1", "PYTORCH_TUNABLEOP_TUNING=0",
                      "PYTORCH_TUNABLEOP_RECORD_UNTUNED=1",
                      format("PYTORCH_TUNABLEOP_UNTUNED_FILENAME=%s", in_folder("untuned.csv")),
                      format("PYTORCH_TUNABLEOP_FILENAME=%s", in_folder("results.csv")), PROGRAM),
            NULL),
    };

    for (size_t i = 0; i < sizeof runs / sizeof runs[0]; i++)
        assert_exit(run_wait(runs[i]), 0);
    expect_recorded("graph.log traces.log", "graph.record", 11);
    expect_recorded("legacy.log calls.log", "legacy.record", 9);
    expect_recorded("legacy.log untuned*.csv", "legacy.record", 9);
}
