"""The Python client and the real daemon. tests/support/script.h says what its worker answers."""

import json
import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from support import BUILD, PROFILE, SCRIPTED, DaemonTest, python_environment

import pretune
from pretune import Library, Note

PLAIN, HELD, SHORTAGE, NO_CANDIDATE = (f"matmul m=8 n=8 k={cue}" for cue in (1, 2, 12, 14))
CONV = "conv_forward x=8x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"


def command_json(*arguments):
    return json.loads(subprocess.check_output([BUILD / "bin/pretune", "--json", *arguments]))


class WithProfile(DaemonTest):
    def test_an_answer_equals_the_commands(self):
        self.start("--device-profile", PROFILE)
        self.assertRaises(pretune.Miss, pretune.get, CONV)
        answer = pretune.tune(CONV, candidates=3, want_plan=True)
        printed = command_json(
            "get",
            CONV,
            "--candidates=3",
            f"--python={sys.executable}" if pretune._files.own_wheels() else "--device=0",
        )
        for name in ("type", "problem", "effort", "measured", "verified", "exhaustive", "noisy"):
            self.assertEqual(getattr(answer, name), printed[name], name)
        self.assertEqual(vars(answer.environment), printed["environment"])
        for ours, theirs in zip(answer.candidates, printed["candidates"], strict=True):
            for name in (
                "algo",
                "family",
                "algo_id",
                "knobs",
                "workspace_bytes",
                "time_us",
                "spread",
            ):
                self.assertEqual(getattr(ours, name), theirs[name], name)
            self.assertEqual(
                [note.name.lower() for note in Note if note in ours.notes], theirs["notes"]
            )
        self.assertIn("engine", json.loads(answer.plan.rstrip(b"\0")))
        self.assertEqual((answer.cached, pretune.get(CONV).cached), (False, True))
        self.assertEqual(pickle.loads(pickle.dumps(answer)), answer)
        self.assertIsNone(pretune.tune("transpose x=0x4 perm=1,0").environment)

    def test_a_daemon_is_started_once(self):
        self.assertRaisesRegex(pretune.NoDaemon, "no daemon answers", pretune.tune, CONV)
        self.assertRaisesRegex(pretune.NoDaemon, "no daemon answers", pretune.stats)
        with self.assertRaisesRegex(pretune.NoDaemon, "absent.json"):
            pretune.start_daemon(device_profile=self.folder / "absent.json")
        self.assertEqual(pretune.start_daemon(device_profile=PROFILE), self.socket)
        self.addCleanup(self.stop_listener)
        self.assertTrue(pretune.tune(CONV).environment.profile)
        self.assertTrue(pretune.Client(pretune.start_daemon()).get(CONV).cached)

    def stop_listener(self):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.socket)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid = struct.unpack("3i", peer)[0]
        os.kill(pid, signal.SIGKILL)
        self.wait_until(lambda: not self.is_listening())


class Scripted(DaemonTest):
    def setUp(self):
        super().setUp()
        self.daemon = self.start(*SCRIPTED)
        self.addCleanup((self.folder / "go").touch)

    def test_constraints_choose_among_the_candidates(self):
        for options, algo in (
            ({}, "atomic"),
            ({"deterministic": True}, "tf32"),
            ({"deterministic": True, "allow_tf32": False}, "plain"),
            ({"excluded_notes": Note.NONDETERMINISTIC | Note.TF32}, "plain"),
            ({"workspace_limit_bytes": 64 << 10}, "tf32"),
            ({"workspace_limit_bytes": 1 << 36}, "huge"),
            ({"libraries": Library.CUBLASLT}, "spare"),
            ({"knobs": {"global.workspace_size_limit": 16}}, "plain"),
        ):
            with self.subTest(options):
                self.assertEqual(pretune.tune(PLAIN, **options).best.algo, algo)
        best = pretune.get(PLAIN, device=1).best
        self.assertEqual((best.time_us, best.notes), (2, Note.NONDETERMINISTIC))
        self.assertRaises(pretune.Miss, pretune.get, PLAIN, effort="exhaustive")
        self.assertTrue(pretune.tune(PLAIN, effort="exhaustive").exhaustive)

    def test_statuses_are_exceptions(self):
        for kind, cause, problem, options in (
            (pretune.Invalid, "does not divide", CONV + " groups=5", {}),
            (pretune.Invalid, "limit of 4096", "x" * 5000, {}),
            (pretune.Unsupported, ".", NO_CANDIDATE, {}),
            (pretune.Shortage, ".", SHORTAGE, {}),
            (pretune.Timeout, "the tuning goes on", HELD, {"deadline_s": 0.2}),
            (pretune.Pending, "queued", PLAIN, {"background": True}),
        ):
            with self.subTest(kind):
                self.assertRaisesRegex(kind, cause, pretune.tune, problem, **options)
        self.assertRaisesRegex(
            pretune.Invalid, "while the caller waits", pretune.get, PLAIN, engine=3
        )

    def test_bad_arguments_are_named(self):
        for kind, options in (
            (TypeError, {"determinstic": True}),
            (TypeError, {"workspace_limit_bytes": "64MiB"}),
            (TypeError, {"libraries": Note.TF32}),
            (TypeError, {"device": 1.5}),
            (ValueError, {"effort": "fast"}),
            (ValueError, {"workspace_limit_bytes": -1}),
            (ValueError, {"candidates": 1 << 32}),
            (ValueError, {"deadline_s": 0}),
            (ValueError, {"deadline_s": float("nan")}),
        ):
            with self.subTest(options):
                self.assertRaisesRegex(kind, min(options), pretune.tune, PLAIN, **options)
        self.assertRaisesRegex(pretune.Invalid, "NUL", pretune.tune, PLAIN + "\0 batch=2")
        self.assertRaisesRegex(TypeError, "a problem must be a string", pretune.tune, None)
        self.assertRaisesRegex(pretune.Invalid, "no libcudnn", pretune.Client, libs=self.folder)
        with pretune.Client() as client:
            client.tune(PLAIN)
        self.assertRaisesRegex(pretune.Invalid, "closed", client.get, PLAIN)

    def test_warming_goes_on_after_a_failure(self):
        pretune.tune(PLAIN)
        warmed = pretune.warm(iter([PLAIN, "matmul m=1", PLAIN, "matmul m=4 n=4 k=1"]))
        self.assertEqual((warmed.tuned, warmed.cached, warmed.queued), (1, 1, ()))
        self.assertEqual(list(warmed.failures), ["matmul m=1"])
        self.assertIsInstance(warmed.failures["matmul m=1"], pretune.Invalid)
        self.assertEqual(pretune.warm([HELD], background=True).queued, (HELD,))
        self.assertEqual(pretune.warm([]).answers, {})

    def test_a_file_is_warmed_whatever_its_name(self):
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        for size, name in enumerate(("--json; $(x)", "-"), 1):
            (self.folder / name).write_text(f"# a list\nmatmul m={size} n=8 k=1\n")
            self.assertEqual(pretune.warm(name).tuned, 1)
        (self.folder / "bad").write_text(f"{PLAIN}\nmatmul m=1\n")
        self.assertRaisesRegex(pretune.Invalid, "bad:2: ", pretune.warm, self.folder / "bad")
        self.assertRaisesRegex(pretune.Invalid, "No such file", pretune.warm, "absent")

    def test_stats(self):
        for _ in range(4):
            pretune.tune(PLAIN)
        stats = pretune.stats()
        self.assertEqual((stats.entries, stats.hit_rate, stats.jobs_started), (1, 0.75, 1))
        self.assertEqual(stats.types["matmul"], pretune.Counts(1, 3, 1, 0.75, 0))
        self.assertIsNone(stats.tier)
        self.assertEqual(stats.json.keys(), command_json("stats").keys())

    def test_a_hit_does_not_wait_for_another_threads_tuning_or_mind_a_close(self):
        client = pretune.Client()
        problems = [f"matmul m={m} n=8 k=1 trans=nn dtype=f32" for m in range(1, 9)]
        client.warm(problems)
        with ThreadPoolExecutor(8) as pool:
            held = pool.submit(client.tune, HELD)
            self.wait_until(lambda: client.stats().jobs_pending)
            answers = list(pool.map(client.get, problems * 50))
            client.close()
            (self.folder / "go").touch()
        self.assertEqual([answer.problem for answer in answers], problems * 50)
        self.assertFalse(held.result().cached)

    def test_forked_children_and_a_restart(self):
        def asks_rightly(m):
            problem = f"matmul m={m} n=8 k=1 trans=nn dtype=f32"
            return all(pretune.tune(problem).problem == problem for _ in range(100))

        self.assertTrue(asks_rightly(1))
        if (child := os.fork()) == 0:
            try:
                os._exit(not asks_rightly(2))
            finally:
                os._exit(2)
        self.assertTrue(asks_rightly(3))
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.stop(self.daemon)
        self.start(*SCRIPTED)
        self.assertTrue(pretune.get("matmul m=2 n=8 k=1").cached)

    def test_ctrl_c_ends_a_wait_and_drops_the_queued_jobs(self):
        program = f"""
import atexit, pretune
atexit.register(lambda: print(pretune.tune("transpose x=0 perm=0").best.algo))
try:
    pretune.warm([f"matmul m={{m}} n=8 k=2" for m in range(1, 6)], device=0)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    input()
    print(pretune.tune({PLAIN!r}).best.algo)
"""
        with subprocess.Popen(
            [sys.executable, "-Bc", program],
            env=python_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child:
            try:
                self.wait_until(lambda: pretune.stats().jobs_pending == 5)
                child.send_signal(signal.SIGINT)
                self.wait_until(lambda: pretune.stats().jobs_pending <= 1)
            finally:
                (self.folder / "go").touch()
            self.assertEqual(child.communicate("\n")[0], "interrupted\natomic\nnone\n")

    def test_a_silent_daemon_costs_the_timeout(self):
        self.daemon.send_signal(signal.SIGSTOP)
        self.addCleanup(self.daemon.send_signal, signal.SIGCONT)
        started = time.monotonic()
        self.assertRaises(pretune.Timeout, pretune.Client(timeout_s=0.3).get, PLAIN)
        self.assertTrue(0.3 <= time.monotonic() - started < 10)
