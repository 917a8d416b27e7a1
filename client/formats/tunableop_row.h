/* This module turns one row of a TunableOp file into a matmul problem. A row starts with two
 * signatures, of which the second ends in labelled parts that depend on the kind and on PyTorch's
 * version:
 *
 *     KINDTunableOp_TYPE_TN,tn_M_N_K[_B_BATCH][_ld_LDA_LDB_LDC][_LABEL_VALUE]...
 *
 * The module keeps no state. */
#pragma once

#include "proto/problem/problem.h"

#define TUNABLEOP_MARK "TunableOp_"

struct tunableop_row {
    const char *operation;
    const char *signature;
    const char *blas_parameters; /* what PYTORCH_TUNABLEOP_BLAS_LOG=1 adds to a row, or "" */
};

/* Fails if any part of the signatures is not known, or says what no problem can. */
bool tunableop_row_line(const struct tunableop_row *row, struct problem_text *line,
                        struct error *error);
