"""Importing a large bundle, beside the sqlite3 shell copying the same rows."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from processes import Pretune, ask, new_daemon

SEED = "conv_forward x=1x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
TABLES = ("environments", "entries", "candidates", "plans")
REPEATS = 3


def shell(db: Path, sql: str) -> str:
    command = ["sqlite3", "-bail", str(db), sql]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def clone_rows(db: Path, table: str, count: int, changed: dict[str, str]) -> None:
    names = shell(db, f"SELECT name FROM pragma_table_info('{table}')").split()
    columns = ", ".join(changed.get(name, name) for name in names)
    seed = f"SELECT * FROM {table} WHERE {names[0]} = 1"
    shell(
        db,
        f"CREATE TEMP TABLE seed AS {seed};"
        f"INSERT INTO {table} SELECT {columns} FROM generate_series(2, {count}) CROSS JOIN seed",
    )


def fill(source: Pretune, count: int, with_plans: bool) -> None:
    """One real entry, with its candidates and plans, stands for each batch size."""
    ask(source, "tune", SEED)
    source.stop()
    db = source.folder / "db"
    problem = "replace(problem, 'x=1x', 'x=' || value || 'x')"
    clone_rows(db, "entries", count, {"id": "value", "problem": problem})
    clone_rows(db, "candidates", count, {"entry": "value"})
    clone_rows(db, "plans", count if with_plans else 1, {"entry": "value"})
    subprocess.run([Path(__file__).parent / "set-checksums", db], check=True)
    source.restart()


def time_import(device: tuple[str, ...], bundle: Path, count: int) -> float:
    with new_daemon(*device) as target:
        started = time.monotonic()
        if ask(target, "import", str(bundle))["entries"] != count:
            sys.exit("not every entry was imported")
        return time.monotonic() - started


def time_copy(device: tuple[str, ...], source: Path) -> float:
    """Into an empty database of the daemon's, in one transaction."""
    copies = "".join(f"INSERT INTO {table} SELECT * FROM source.{table};" for table in TABLES)
    with new_daemon(*device) as target:
        target.stop()
        started = time.monotonic()
        shell(target.folder / "db", f"ATTACH '{source}' AS source; BEGIN; {copies} COMMIT")
        return time.monotonic() - started


def bench_import(device: tuple[str, ...], counts: list[int], with_plans: bool) -> None:
    plans = "with plans" if with_plans else "without plans"
    print(f"importing into an empty cache, {plans}; medians of {REPEATS}")
    before_s = 0.0
    for count in counts:
        with new_daemon(*device) as source:
            fill(source, count, with_plans)
            db, bundle = source.folder / "db", source.folder / "bundle"
            started = time.monotonic()
            ask(source, "export", str(bundle))
            export_s = time.monotonic() - started
            rows = sum(int(shell(db, f"SELECT count(*) FROM {table}")) for table in TABLES)
            runs = [
                (time_import(device, bundle, count), time_copy(device, db)) for _ in range(REPEATS)
            ]
            import_s, copy_s = (statistics.median(each) for each in zip(*runs, strict=True))
            print(
                f"  {count:,} entries, {rows:,} rows, {bundle.stat().st_size / 2**20:,.0f} MiB:"
                f" export {export_s:.2f} s, import {import_s:.2f} s, sqlite3 {copy_s:.2f} s;"
                f" {import_s / copy_s:.1f} times sqlite3"
                + (f", {import_s / before_s:.1f} times the size before" if before_s else ""),
                flush=True,
            )
            before_s = import_s
