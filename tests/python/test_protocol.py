"""A client that stock protoc generates from pretune.proto, and the real daemon."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import unittest
from unittest import mock

from support import BUILD, PROFILE, DaemonTest

CONV = "conv_forward x=8x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
HAS_PROTOBUF = importlib.util.find_spec("google") and importlib.util.find_spec("google.protobuf")


@unittest.skipUnless(shutil.which("protoc") and HAS_PROTOBUF, "needs protoc and Python's protobuf")
class Generated(DaemonTest):
    def setUp(self):
        super().setUp()
        command = ["protoc", f"-I{BUILD}/tests", f"--python_out={self.folder}", "pretune.proto"]
        subprocess.run(command, check=True)
        self.start("--device-profile", PROFILE)

    def test_the_example_prints_answers_and_refusals(self):
        example = [sys.executable, "-B", BUILD / "tests/protocol_client.py", self.socket]
        variables = {**os.environ, "PYTHONPATH": str(self.folder)}
        run = subprocess.run(
            [*example, CONV, "matmul m=1"], env=variables, capture_output=True, text=True
        )
        self.assertEqual(run.returncode, 1, run.stderr)
        self.assertRegex(run.stdout, r"^conv_forward x=8x64x28x28 .*: cudnn_engine_\d+\n$")
        self.assertRegex(run.stderr, r"^matmul m=1: .*needs")

    def test_pipelined_requests_of_several_kinds(self):
        with mock.patch.object(sys, "path", [str(self.folder), *sys.path]):
            from protocol_client import messages, receive, send

        def query(mode):
            return messages.Query(problems=[CONV], mode=mode, want_plan=True)

        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rwb") as stream:
            connection.connect(self.socket)
            send(stream, messages.Request(version=1, id=1, query=query(messages.LOOKUP)))
            self.assertEqual(receive(stream).status, messages.MISS)
            send(stream, messages.Request(version=1, id=2, query=query(messages.WAIT)))
            send(stream, messages.Request(version=2, id=3, stats=messages.StatsRequest()))
            responses = {response.id: response for response in (receive(stream), receive(stream))}
            send(stream, messages.Request(version=1, id=4, stats=messages.StatsRequest()))
            counts = {row.type: row for row in receive(stream).stats.types}["conv_forward"]

        entry = responses[2].answer.entry
        self.assertEqual((responses[2].position, entry.environment.compute_capability), (1, 90))
        self.assertIn(b"engine", entry.plans[0].data)
        self.assertEqual(responses[3].status, messages.BAD_VERSION)
        self.assertEqual((counts.entries, counts.hits, counts.misses), (1, 0, 2))
