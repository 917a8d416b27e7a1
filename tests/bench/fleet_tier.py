"""Daemons that share a real Redis server: how much they tune, and what a start asks of it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from processes import Pretune, ask, new_daemon

NODES = 16
PROBLEMS = 500
PATIENCE_S = 120
START_NODES = 20
IDLE_S = 10


def await_true(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02)


class Server:
    """It keeps nothing on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.socket = str(folder / "redis")
        self.options = ("--tier-address", self.socket)
        self.start()

    def start(self) -> None:
        self.child = subprocess.Popen(
            ["redis-server", "--port", "0", "--unixsocket", self.socket, "--save", ""],
            stdout=subprocess.DEVNULL,
        )
        await_true(lambda: self.call("PING"), "the server")

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def call(self, *words: str) -> str:
        command = ["redis-cli", "-s", self.socket, *words]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def count(self, kind: str) -> int:
        return len(self.call("KEYS", f"*:{kind}:*").split())

    def meters(self) -> dict[str, float]:
        lines = self.call("INFO", "default").splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        return {
            "commands": float(info["total_commands_processed"]),
            "bytes in": float(info["total_net_input_bytes"]),
            "bytes out": float(info["total_net_output_bytes"]),
            "server ms": 1e3 * (float(info["used_cpu_sys"]) + float(info["used_cpu_user"])),
        }

    @contextmanager
    def metering(self, label: str, per: float) -> Iterator[None]:
        """Reading the meters moves them too, by as much each time."""
        first, second = self.meters(), self.meters()
        yield
        last = self.meters()
        used = {name: (last[name] - 2 * second[name] + first[name]) / per for name in last}
        print(f"  {label}: " + ", ".join(f"{value:,.1f} {name}" for name, value in used.items()))


@contextmanager
def new_server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        server = Server(Path(name))
        try:
            yield server
        finally:
            server.kill()


def start_warm(node: Pretune, path: Path) -> subprocess.Popen[bytes]:
    command = [*node.cli, "warm", str(path)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def results_of(node: Pretune) -> str:
    """With the moment at which each was made, so that two searches never look alike."""
    names = ("problem", "algo", "knobs", "time_us", "created_unix_ms")
    return json.dumps(sorted(json.dumps([e[name] for name in names]) for e in ask(node, "list")))


def kill_holder(server: Server, nodes: list[Pretune]) -> None:
    """It kills the busiest daemon, whose worker is stopped first to keep it in a job."""
    victim = max(nodes, key=lambda node: ask(node, "stats")["jobs_started"])
    pid = victim.daemon.pid
    workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    for worker in workers:
        os.kill(int(worker), signal.SIGSTOP)
    time.sleep(0.5)
    stats = ask(victim, "stats")
    victim.daemon.kill()
    victim.daemon.wait()
    published = stats["tier"]["published"]
    held = stats["jobs_started"] - published
    print(f"    it had published {published} results and held {held} leases")


def kill_server(server: Server, nodes: list[Pretune]) -> None:
    server.kill()
    time.sleep(1)
    server.start()


def run_fleet(
    device: tuple[str, ...], fault: Callable[[Server, list[Pretune]], None] | None
) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(new_server())
        options = (*device, *server.options, "--workers", "1", "--idle-timeout-ms", "600000")
        nodes = [stack.enter_context(new_daemon(*options)) for _ in range(NODES)]
        path = server.folder / "list"
        path.write_text(
            "".join(
                f"conv_forward x={1 + i % 25}x64x{8 + i // 25}x8"
                " k=64 filter=3 dtype=f16 layout=nhwc\n"
                for i in range(PROBLEMS)
            )
        )
        started = time.monotonic()
        with ExitStack() as meter:
            if not fault:
                meter.enter_context(server.metering("for each node", NODES))
            warms = [start_warm(node, path) for node in nodes]
            if fault:
                await_true(lambda: server.count("record") >= PROBLEMS // 3, "a third of the list")
                fault(server, nodes)
            failed = sum(warm.wait() != 0 for warm in warms)
        warm_s = time.monotonic() - started
        alive = [node for node in nodes if node.daemon.poll() is None]
        jobs = [ask(node, "stats")["jobs_started"] for node in alive]
        at_once = len({results_of(node) for node in alive}) == 1
        await_true(lambda: len({results_of(node) for node in alive}) == 1, "the nodes to agree")
        print(
            f"    {sum(jobs)} jobs on {len(alive)} nodes ({min(jobs)} to {max(jobs)} each) in"
            f" {warm_s:.1f} s; {failed} warms failed\n"
            f"    {ask(alive[0], 'stats')['entries']} entries on each and {server.count('record')}"
            " in the tier; identical results "
            + ("at once" if at_once else f"{time.monotonic() - started - warm_s:.1f} s later"),
            flush=True,
        )


def bench_tier(device: tuple[str, ...]) -> None:
    print(f"{NODES} daemons warm the same {PROBLEMS} problems")
    run_fleet(device, None)


def bench_faults(device: tuple[str, ...]) -> None:
    print("the same, with kill -9 for a lease holder after a third")
    run_fleet(device, kill_holder)
    print("the same, with kill -9 for the server, which comes back empty a second later")
    run_fleet(device, kill_server)


def report_start(device: tuple[str, ...], bundle: Path, problems: Path) -> None:
    """New nodes look every problem up, as a frozen job does."""
    for plans in ("no", "yes"):
        with new_server() as server:
            options = (*device, *server.options, "--tier-plans", plans)
            with new_daemon(*options, "--tier-sync-ms", "50") as seeder:
                ask(seeder, "import", str(bundle))
                count = len(ask(seeder, "problems", str(problems)))
                await_true(lambda: not ask(seeder, "stats")["tier"]["unpublished"], "publishing")
            print(f"a new node takes {count} entries from the tier, --tier-plans {plans}")
            with ExitStack() as stack:
                with server.metering("for each node", START_NODES):
                    for _ in range(START_NODES):
                        with new_daemon(*options) as node:
                            ask(node, "warm", "--background", str(problems))
                            if ask(node, "stats")["tier"]["fetched"] != count:
                                sys.exit("a node did not get every entry")
                if plans == "no":
                    stack.enter_context(new_daemon(*options))
                    time.sleep(1)
                    with server.metering("for each idle node and second", IDLE_S):
                        time.sleep(IDLE_S)
