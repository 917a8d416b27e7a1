"""Runs the Python tests beside it, and writes each one's result as TAP: tap.py FILE."""

import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "share/pretune/python"))

suite = unittest.defaultTestLoader.discover(str(HERE))
names = [test.id() for module in suite for group in module for test in group]
result = unittest.TextTestRunner(verbosity=0).run(suite)
failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
skipped = {test.id(): f" # SKIP {reason}" for test, reason in result.skipped}
Path(sys.argv[1]).write_text(
    "".join(f"{'not ' * (name in failed)}ok - {name}{skipped.get(name, '')}\n" for name in names)
)
sys.exit(not result.wasSuccessful())
