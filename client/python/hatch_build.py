"""Builds the programs and libraries with make, and adds them to the wheel.

That wheel uses this machine's system libraries. scripts/wheel.sh makes a portable one of it.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR_FOLDERS = {"CUDA_HOME": "nvidia/cu13", "CUDNN_HOME": "nvidia/cudnn"}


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
        if subprocess.call(command, cwd=self.root, env={**os.environ, **fetched}):
            raise SystemExit("pretune could not be built: see make's messages above")
