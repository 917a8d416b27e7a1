"""Builds the programs and libraries with make, and adds them to the wheel.

That wheel uses this machine's system libraries. scripts/wheel.sh makes a portable one of it.
"""

import contextlib
import os
import re
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR_FOLDERS = {"CUDA_HOME": "nvidia/cu13", "CUDNN_HOME": "nvidia/cudnn"}
PROGRESS_INTERVAL_S = 10
STEP = re.compile(r"  [A-Z]+ +\S+$")  # as `say` in mk/toolchain.mk prints one


def missing(root: str, what: str) -> list[str]:
    command = [f"{root}/scripts/setup.sh", f"--missing-{what}"]
    return subprocess.check_output(command, text=True).split()


def require_packages(root: str) -> None:
    if packages := " ".join(missing(root, "packages")):
        raise SystemExit(
            "pretune is built from source, and system packages are missing. On Debian or Ubuntu:\n"
            f"    sudo apt-get install {packages}"
        )


def fetched_vendor_folders() -> dict[str, str]:
    return {
        variable: str(Path(packages, folder))
        for packages in reversed(sys.path)
        for variable, folder in VENDOR_FOLDERS.items()
        if Path(packages, folder, "include").is_dir()
    }


def tell_terminal(text: str) -> None:
    """pip hides a build's output unless it fails, so this goes past it, if there is a terminal."""
    if not sys.stdout.isatty():
        with contextlib.suppress(OSError), open("/dev/tty", "w") as terminal:
            terminal.write(text)


def run_with_progress(command: list[str], root: str, variables: dict[str, str]) -> int:
    """Runs make, passes its output on, and returns its exit code."""
    planned = subprocess.run(
        [*command, "--dry-run"], cwd=root, env=variables, capture_output=True, text=True
    )
    steps = planned.stdout.count("&& printf ")
    started = 0
    told_s = time.monotonic()
    if steps:
        tell_terminal(f"\n  pretune: building {steps} files, which can take a few minutes\n")
    with subprocess.Popen(
        command, cwd=root, env=variables, stdout=subprocess.PIPE, text=True
    ) as make:
        for line in make.stdout or ():
            print(line, end="", flush=True)
            started += bool(STEP.match(line))
            if time.monotonic() - told_s >= PROGRESS_INTERVAL_S:
                tell_terminal(f"\r  pretune: building file {started} of {steps}\n")
                told_s = time.monotonic()
    return make.returncode


class Make(BuildHookInterface):  # type: ignore[misc]
    def dependencies(self) -> list[str]:
        """NVIDIA's wheels, for a machine with no CUDA toolkit or no cuDNN."""
        require_packages(self.root)
        return missing(self.root, "wheels")

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("pretune has no editable install; run make, and see docs/clients.md")
        require_packages(self.root)
        build = os.environ.get("PRETUNE_BUILD", "build")
        self.make(build)
        files = Path(self.root, build, "wheel")
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["force_include"][str(files / "_native")] = "pretune/_native"
        build_data["shared_data"][str(files / "data/share")] = "share"
        for script in (files / "scripts").iterdir():
            build_data["shared_scripts"][str(script)] = script.name

    def make(self, build: str) -> None:
        fetched = fetched_vendor_folders() if missing(self.root, "wheels") else {}
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = ["make", "--no-print-directory", jobs, f"BUILD={build}", "wheel-files"]
        # The wheel is stripped, so debugging information would only cost time.
        variables = {"CFLAGS": "-O2", **os.environ, **fetched}
        if run_with_progress(command, self.root, variables):
            raise SystemExit("pretune could not be built: see make's messages above")
