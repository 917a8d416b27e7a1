/* What the GPU tests share. Without a GPU each of them is skipped.
 *
 * PRETUNE_TEST_LIBS names the folder of the libraries to test. */
#pragma once

#include <pretune-gpu.h>

#include "tests/support/harness.h"

/* Skips the test or starts a daemon, with the worker given or the product's. */
void require_gpu(const char *worker);
void start_gpu_daemon(const char *worker);

/* The same, and skips the test unless python3 has the module. */
void require_python(const char *module);

/* Makes the programs that follow run cuDNN's own plans, as one with errata of its own does. */
void turn_off_replacements(void);

/* Programs for `pretune run`. */
#define ON_GPU in_build("tests/framework"), "gpu"
#define TORCH_CASE(name) "python3", in_build("tests/torch_cases.py"), name

/* pretune COMMAND --json with the libraries under test. */
const char *libs_option(void);
#define GPU_CLI_START(command, ...) CLI_START("--json", command, libs_option(), __VA_ARGS__)
#define GPU_CLI(...) run_wait(GPU_CLI_START(__VA_ARGS__))

pretune_gpu *the_gpu(void);

/* Every ranked candidate, and the plan. The caller frees it. */
pretune_answer *ask_for_all(const char *problem);

/* Runs the op on copies of the host buffers, and copies its output back. */
void run_on_host_data(pretune_op *op, void *const *buffers);

/* The same for an op that may be sparse. */
#define NO_ROWS (-1)
void run_rows_on_host_data(pretune_op *op, int64_t rows, void *const *buffers);

/* Warms the list, and runs our own ranked kernels for it under compute-sanitizer's tools. It starts
 * the daemon, or skips the test. */
void expect_sanitized(const char *list, const char *algo);

/* The same with memcheck alone, for candidates that also run the libraries' kernels. The other
 * tools report races in those. */
void expect_within_buffers(const char *list, const char *algo);

/* Runs the op, on whatever its buffers hold, until that child has ended. It does not reap it. */
void keep_busy_until_exit(pretune_op *op, pid_t child);
