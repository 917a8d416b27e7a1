/* This is not a format that can be named. It knows the lists and logs of other tools that hold
 * products or convolutions and that pretune does not read, so that they are reported, once for each
 * file, and not taken for a program's output. */
#include <string.h>

#include "client/formats/format.h"

#define USE_TUNABLEOP "; PyTorch's TunableOp files have the same products"

static const struct {
    const char *mark;
    const char *name;
    const char *advice;
} tools[] = {
    {"hipblaslt-bench -", "hipblaslt-bench's commands", USE_TUNABLEOP},
    {"rocblas-bench -", "rocblas-bench's commands", USE_TUNABLEOP},
    {"- { function: matmul", "hipBLASLt's YAML", USE_TUNABLEOP},
    {"- {function: matmul", "hipBLASLt's YAML", USE_TUNABLEOP},
    {"- { rocblas_function:", "rocBLAS's YAML", USE_TUNABLEOP},
    {"I! cuBLAS (v", "cuBLAS's log", "; CUBLASLT_LOG_LEVEL=2 logs the same products"},
    {"dnn_verbose,", "oneDNN's log", ""},
    {"dnnl_verbose,", "oneDNN's log", ""},
    {"cutlass_profiler --", "cutlass_profiler's commands", ""},
};

static bool read_line(void *state, const char *line, struct findings *findings)
{
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strstr(line, tools[i].mark)) {
            error_set(&error, STATUS_UNSUPPORTED, "pretune does not read %s%s", tools[i].name,
                      tools[i].advice);
            findings_refuse(findings, findings->line, 0, &error);
            return true;
        }
    }
    return false;
}

const struct format unread_format = {.read = read_line};
