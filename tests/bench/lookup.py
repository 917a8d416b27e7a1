"""Hits when idle, under load, and in a large cache: lookup.py [ROW...]

The entries are copies of one that the real cuDNN made for a device profile, so no GPU is used.
"""

import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from fleet_import import SEED, fill
from processes import HERE, SHARE, Figures, Pretune, ask, new_daemon

PROFILE = ("--device-profile", str(SHARE / "devices/h100.json"), "--db-size", "0")
PROBLEM = SEED.replace("x=1x", "x=%dx")
HOT_KEYS = 1000
ROUNDS = 15
ROUND_MS = 200


@dataclass(frozen=True)
class Load:
    socket: Path
    stride: int
    keys: int = HOT_KEYS
    clients: int = 1
    batch: int = 1
    with_plan: bool = False

    def run(self, milliseconds: int = ROUND_MS) -> Figures:
        numbers = (self.keys, self.stride, self.clients, self.batch, milliseconds)
        command = [str(HERE / "bench-ask"), str(self.socket), PROBLEM]
        command += [*map(str, numbers), *["plan"] * self.with_plan]
        figures: Figures = json.loads(subprocess.check_output(command))
        return figures

    def touch(self) -> int:
        """Brings the keys into memory, and returns a response's size."""
        return int(replace(self, clients=0).run()["bytes"])


def medians(rounds: list[Figures]) -> Figures:
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def in_turn(*loads: Load) -> list[Figures]:
    """Short rounds of each in turn, so that the machine's moods reach all alike."""
    rounds = [[load.run() for load in loads] for _ in range(ROUNDS)]
    return [medians(list(each)) for each in zip(*rounds, strict=True)]


@contextmanager
def filled(entries: int) -> Iterator[tuple[Pretune, Load]]:
    with new_daemon(*PROFILE) as pretune:
        fill(pretune, entries, with_plans=True)
        subprocess.run("sync", check=True)
        load = Load(pretune.folder / "socket", stride=entries // HOT_KEYS)
        load.touch()
        yield pretune, load


def bench_idle(entries: int = 100_000) -> None:
    with filled(entries) as (_, plain):
        for load in (plain, replace(plain, with_plan=True)):
            size = load.touch()
            one, many, batches = in_turn(load, replace(load, clients=64), replace(load, batch=64))
            print(
                f"{size:,} bytes, {'with' if load.with_plan else 'without'} the plan:"
                f" 1 client, median {one['p50_us']:.1f} us;"
                f" 64 clients, {many['per_s']:,.0f} a second;"
                f" batches of 64, {batches['per_s']:,.0f} a second"
            )


@contextmanager
def meanwhile(*works: Callable[[], object]) -> Iterator[None]:
    """Repeats each work on a thread of its own."""
    is_over = threading.Event()

    def repeat(work: Callable[[], object]) -> None:
        while not is_over.is_set():
            work()

    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    time.sleep(0.5)
    try:
        yield
        if not all(thread.is_alive() for thread in threads):
            sys.exit("the load ended early")
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def bench_busy(entries: int = 100_000) -> None:
    with filled(entries) as (pretune, load):
        bundle, new_problems, sizes = pretune.folder / "bundle", pretune.folder / "list", count(1)
        with filled(entries // 5) as (source, _):
            source.stop()
            renaming = "UPDATE entries SET type = 'conv_backward_data', problem = "
            renaming += "replace(problem, 'forward', 'backward_data')"
            subprocess.run([HERE / "set-checksums", source.folder / "db", renaming], check=True)
            source.restart()
            ask(source, "export", str(bundle))

        def tune() -> None:
            lines = (f"conv_forward x={next(sizes)}x32x28x28 k=32 filter=3\n" for _ in range(20))
            new_problems.write_text("".join(lines))
            ask(pretune, "warm", str(new_problems))

        def take_in() -> None:
            ask(pretune, "import", str(bundle))
            ask(pretune, "clear", "--type", "conv_backward_data")

        def send_out() -> None:
            ask(pretune, "export", str(pretune.folder / "exported"))

        works = {"tuning": tune, "importing": take_in, "exporting": send_out}
        rows = {name: [work] for name, work in works.items()} | {"all three": [*works.values()]}
        for name, running in rows.items():
            (idle,) = in_turn(load)
            with meanwhile(*running):
                busy = load.run(10_000)
            print(
                f"{name}: 99th percentile {busy['p99_us']:.1f} us, idle {idle['p99_us']:.1f} us;"
                f" {busy['p99_us'] / idle['p99_us']:.2f} times. 99.9th {busy['p999_us']:.0f} us,"
                f" longest {busy['max_us'] / 1e3:.1f} ms"
            )
            subprocess.run("sync", check=True)


def memory_mib(pretune: Pretune, name: str) -> float:
    status = Path(f"/proc/{pretune.daemon.pid}/status").read_text()
    return int(status.split(f"{name}:")[1].split()[0]) / 1024


def first_hit_s(pretune: Pretune) -> float:
    """From the start of the process, after a kill -9."""
    pretune.daemon.kill()
    pretune.daemon.wait()
    started = time.monotonic()
    pretune.restart()
    ask(pretune, "get", SEED)
    return time.monotonic() - started


def bench_size(sizes: tuple[int, int] = (100_000, 1_000_000)) -> None:
    with new_daemon(*PROFILE) as empty:
        maps = Path(f"/proc/{empty.daemon.pid}/maps").read_text()
        cuda = "CUDA is loaded" if "libcud" in maps else "no CUDA"
        print(f"idle and empty: {memory_mib(empty, 'VmRSS'):.1f} MiB resident, {cuda}")
    with ExitStack() as stack:
        caches = [stack.enter_context(filled(entries)) for entries in sizes]
        uniform = []
        for entries, (_, load) in zip(sizes, caches, strict=True):
            replace(load, keys=entries, stride=1, batch=256).run(15_000)
            uniform.append(replace(load, keys=entries, stride=1).run(5_000))
            load.touch()
        hot = in_turn(*(load for _, load in caches))
        for entries, (pretune, _), held, any_key in zip(sizes, caches, hot, uniform, strict=True):
            print(
                f"{entries:,} entries, {(pretune.folder / 'db').stat().st_size / 2**20:,.0f} MiB:"
                f" in memory {held['p50_us']:.1f} us,"
                f" {held['p50_us'] / hot[0]['p50_us']:.2f} times;"
                f" uniformly random {any_key['p50_us']:.0f} us, 99th percentile"
                f" {any_key['p99_us']:.0f} us; at most {memory_mib(pretune, 'VmHWM'):.0f} MiB"
                f" resident; first hit {first_hit_s(pretune):.2f} s after the start"
            )


ROWS: dict[str, Callable[[], None]] = {"idle": bench_idle, "busy": bench_busy, "size": bench_size}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"{min(unknown)} is not a row; those are {', '.join(ROWS)}")
    for row in sys.argv[1:] or ROWS:
        ROWS[row]()
        sys.stdout.flush()
