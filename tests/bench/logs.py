"""The memory and CPU time that `pretune problems` needs for 1 GB of a log. Needs GNU time.

Each file is repeated to that size. The last row is generated, and has many different problems.
"""

import argparse
import gzip
import math
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from processes import BIN

SIZE = 10**9
GENERATED_PROBLEMS = 100_000
MIOPEN_COMMAND = (
    "MIOpenDriver convfp16 -n {batch} -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 "
    "-u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n"
)


def bench_log(name: str, text: bytes) -> None:
    # Short writes would make the reader wait for this script.
    block = text * math.ceil(2**20 / len(text))
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile() as problems:
        timed = ["time", "--output", usage.name, "--format", "%M %U %S"]
        reader = subprocess.Popen(
            [*timed, BIN / "pretune", "problems", "-"], stdin=subprocess.PIPE, stdout=problems
        )
        assert reader.stdin
        with suppress(BrokenPipeError), reader.stdin:
            reader.stdin.writelines([block] * math.ceil(SIZE / len(block)))
        if reader.wait() != 0:
            sys.exit(f"pretune problems could not read all of {name}")
        peak_kib, user_s, system_s = map(float, usage.read().split())
        problems.seek(0)
        count = len(problems.readlines())
    print(f"{name:32} {count:8} {peak_kib / 1024:10.1f} {user_s + system_s:8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="a log, or LOG.gz")
    files = parser.parse_args().files
    print(f"{'1 GB of':32} {'problems':>8} {'peak, MiB':>10} {'CPU, s':>8}")
    for path in files:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if not text:
            parser.error(f"{path} is empty")
        bench_log(path.name, text)
    commands = (MIOPEN_COMMAND.format(batch=n + 1) for n in range(GENERATED_PROBLEMS))
    bench_log("generated MIOpenDriver commands", "".join(commands).encode())


if __name__ == "__main__":
    main()
