"""The summaries of `make bench-kernels`, from made-up times, since real ones need a GPU."""

import io
import sys
import tempfile
import unittest
from contextlib import redirect_stdout
from pathlib import Path

from kernel_report import report_agreement, report_gains, report_sparse
from kernels import finish_timing
from processes import Process

SPARSE = {
    "gather_gemm_scatter_f16_nn rows=10": {"fused": 1, "separate": 2, "pytorch": 3},
    "gather_gemm_scatter_f32_tn rows=10": {"fused": 2, "separate": 16, "pytorch": 6},
}


def printed_by(report, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        report(*arguments)
    return [" ".join(line.split()) for line in output.getvalue().splitlines()]


class Summaries(unittest.TestCase):
    def test_a_timing_process_gives_one_row_for_each_problem_and_no_other(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "times.py").write_text(
                "import json, sys\n"
                "sys.stdin.readline()\n"
                f"print(json.dumps({{p: {SPARSE}[p] for p in json.load(open(sys.argv[1]))}}))\n"
            )
            process = Process([sys.executable, f"{folder}/times.py", f"{folder}/problems"], folder)
            self.assertEqual(finish_timing(process, list(SPARSE)), SPARSE)

    def test_sparse_gains_are_geometric_means_in_all_and_for_each_form(self):
        self.assertEqual(
            printed_by(report_sparse, SPARSE)[1:],
            [
                "gather, cuBLASLt and scatter 4.000x (2.00 to 8.00)",
                "the same in PyTorch 3.000x (3.00 to 3.00)",
                "gather_gemm_scatter_f16_nn 2.000x (2.00 to 2.00)",
                "gather_gemm_scatter_f32_tn 8.000x (8.00 to 8.00)",
            ],
        )

    def test_a_convolution_is_compared_with_each_baseline_and_a_loss_is_named(self):
        row = {"quick": 10, "quick cudnn": 20, "#1": 8, "#2": 5, "pytorch": 30}
        self.assertEqual(
            printed_by(report_gains, {"conv_forward k=1": row}, "quick")[1:],
            [
                "the heuristic's first choice 0.800x (0.80 to 0.80)",
                "with cuDNN alone 0.400x (0.40 to 0.40)",
                "the best of its first ten 0.500x (0.50 to 0.50)",
                "with cuDNN alone 0.250x (0.25 to 0.25)",
                "PyTorch's cudnn.benchmark 3.000x (3.00 to 3.00)",
                "with cuDNN alone 1.500x (1.50 to 1.50)",
                "over 2% slower than the first choice: 1 of 1",
                "10.00 against 8.00 us: conv_forward k=1",
            ],
        )

    def test_a_product_is_compared_at_the_same_workspace(self):
        row = {"quick": 5, "quick cublaslt": 8, "#1": 10, "quick 1MiB": 20, "first 1MiB": 30}
        self.assertEqual(
            printed_by(report_gains, {"matmul m=1": row}, "quick")[1:4],
            [
                "cuBLASLt's first, 32 MiB 2.000x (2.00 to 2.00)",
                "with cuBLASLt alone 1.250x (1.25 to 1.25)",
                "and both with 1 MiB 1.500x (1.50 to 1.50)",
            ],
        )

    def test_two_tunings_disagree_whichever_of_them_is_slower(self):
        times = {
            "close": {"quick": 100, "again": 101},
            "slower": {"quick": 100, "again": 103},
            "faster": {"quick": 110, "again": 100},
        }
        self.assertEqual(
            printed_by(report_agreement, times, "quick", "again"),
            [
                "quick, tuned twice: 1 of 3 winners are within 2% of each other",
                "100.00 and 103.00 us: slower",
                "100.00 and 110.00 us: faster",
            ],
        )
