"""How fast a flax CNN, a flax transformer and a CuPy product start, stock and under `pretune run`.

JAX's persistent compilation cache is always on. It exits with 1 if a run's results are wrong, or
if the warm run is not served.
"""

import argparse
import os
import sys

from processes import BRIEF_IDLE, HERE, Figures, Pretune, ask, new_daemon

# The largest relative error of each program's results.
TOLERANCES = {"cnn": 0.03, "transformer": 0.03, "cupy": 1e-3}


def command_of(pretune: Pretune, name: str, jax_cache: str) -> list[str]:
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(pretune.folder / f"jax-{jax_cache}"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    variables = (f"{key}={value}" for key, value in settings.items() if key not in os.environ)
    return ["env", *variables, sys.executable, str(HERE / "other_programs.py"), name]


def report(name: str, label: str, figures: Figures) -> Figures:
    counts = ("hits", "misses", "plans_loaded", "plans_compiled", "replaced", "stepped_aside")
    served = ", ".join(f"{key} {figures[key]}" for key in counts if key in figures)
    line = f"{name}, {label}: {figures['first_s']:.2f} s, error {figures['error']:.1e}; {served}"
    print(line.rstrip("; "), flush=True)
    if not figures["error"] < TOLERANCES[name]:
        sys.exit(f"{name}, {label}: the results are wrong")
    return figures


def bench(name: str, with_stock: bool) -> None:
    """Every process has an empty JIT cache."""
    with new_daemon(*BRIEF_IDLE) as pretune:

        def preloaded(label: str, jax_cache: str) -> Figures:
            process = pretune.start(command_of(pretune, name, jax_cache))
            return report(name, label, process.run())

        for label in ("stock", "stock again") if with_stock else ():
            report(
                name, label, pretune.start_stock(command_of(pretune, name, "stock"), label).run()
            )
        cold = preloaded("cold", "cold")
        ask(pretune, "warm", "--missed")
        warm = preloaded("warm", "warm")
        preloaded("warm again", "warm")
        # XLA has stored positions in the lists that it got before the tuning.
        preloaded("warm, with the cold run's executable", "cold")
    if not cold["misses"] or warm["hits"] <= warm["provisional"]:
        sys.exit(f"{name}: the warm run was not served")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(TOLERANCES)}")
    parser.add_argument("--no-stock", action="store_true", help="run only under pretune")
    arguments = parser.parse_args()
    for name in arguments.rows or TOLERANCES:
        if name not in TOLERANCES:
            parser.error(f"{name} is none of {', '.join(TOLERANCES)}")
        bench(name, not arguments.no_stock)


if __name__ == "__main__":
    main()
