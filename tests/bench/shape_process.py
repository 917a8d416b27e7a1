"""One long-lived PyTorch process for shapes.py: shape_process.py JOB.

It answers as step_process.py does, for a job of torch_jobs.py.
"""

import os
import sys
import time

import torch
from step_process import Runner, serve
from torch_jobs import JOBS, Job


class SizedRunner(Runner):
    workload: Job

    def resize(self, size: int) -> None:
        torch.manual_seed(size)
        with torch.device("cuda"):
            self.workload.resize(size)
        torch.cuda.synchronize()

    def step_ms(self) -> float:
        started = time.perf_counter()
        self.run(1)
        return 1e3 * (time.perf_counter() - started)

    def new_and_known_ms(self, size: int) -> list[float]:
        """The wall clock of a first and a second step at that size."""
        self.resize(size)
        return [self.step_ms(), self.step_ms()]


if __name__ == "__main__":
    serve(lambda: SizedRunner(JOBS[sys.argv[1]]()))
    os._exit(0)  # taking PyTorch down again would add a second to every run
