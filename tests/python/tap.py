"""Runs the Python tests beside it, and writes each one's result as TAP: tap.py FILE [PATTERN]."""

import os
import sys
import unittest

from support import BUILD, SANITIZER, python_environment

# A sanitized libpretune loads only into a process that starts with the sanitizer. The programs
# that the tests start get the variables as they were.
if SANITIZER and os.environ.pop("LD_PRELOAD", None) != SANITIZER:
    os.execve(sys.executable, sys.orig_argv, python_environment())
if SANITIZER:
    os.environ["ASAN_OPTIONS"] = os.environ["ASAN_OPTIONS"].removesuffix(":detect_leaks=0")
sys.path.insert(0, str(BUILD / "share/pretune/python"))

suite = unittest.defaultTestLoader.discover(str(BUILD / "tests"), *sys.argv[2:])
names = [test.id() for module in suite for group in module for test in group]
result = unittest.TextTestRunner(verbosity=0).run(suite)
failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
skipped = {test.id(): f" # SKIP {reason}" for test, reason in result.skipped}
with open(sys.argv[1], "w") as results:
    for name in names:
        print(f"{'not ' * (name in failed)}ok - {name}{skipped.get(name, '')}", file=results)
sys.exit(not result.wasSuccessful())
