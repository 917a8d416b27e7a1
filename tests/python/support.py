"""The real daemon in a folder of the test's own, and interpreters that can load libpretune."""

import os
import re
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

BUILD = Path(__file__).resolve().parent.parent
PROFILE = BUILD / "share/pretune/devices/h100.json"
SCRIPTED = ("--worker", BUILD / "tests/scripted-worker", "--workers=1")

_needed = subprocess.check_output(["ldd", BUILD / "lib/libpretune.so.1"], text=True)
_asan = re.search(r"/\S*libasan\.so\S*", _needed)
# ASan looks for C++'s throw as it starts, and onnx throws.
SANITIZER = f"{_asan[0]}:libstdc++.so.6" if _asan else None


def python_environment():
    variables = {**os.environ, "PYTHONPATH": str(BUILD / "share/pretune/python")}
    if SANITIZER:
        options = os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        variables.update(LD_PRELOAD=SANITIZER, ASAN_OPTIONS=options)
    return variables


class DaemonTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.socket = str(self.folder / "socket")
        variables = mock.patch.dict(
            os.environ,
            PRETUNE_SOCKET=self.socket,
            PRETUNE_TEST_FOLDER=folder.name,
            XDG_RUNTIME_DIR=folder.name,
            XDG_STATE_HOME=folder.name,
        )
        variables.start()
        self.addCleanup(variables.stop)
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)

    def start(self, *arguments):
        command = [BUILD / "bin/pretuned", "--db", self.folder / "cache.db", *arguments]
        with open(self.folder / "log", "a") as log:
            daemon = subprocess.Popen(command, stderr=log)
        self.addCleanup(self.stop, daemon)
        self.wait_until(self.is_listening)
        return daemon

    def stop(self, daemon):
        daemon.terminate()
        self.assertEqual(daemon.wait(), 0, (self.folder / "log").read_text())

    def is_listening(self):
        with socket.socket(socket.AF_UNIX) as connection:
            return connection.connect_ex(self.socket) == 0

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline, "waited in vain")
            time.sleep(0.005)
