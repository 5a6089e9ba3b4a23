"""Time a whole process, with an empty cache of compiled code and then a warm one. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

OBSERVERZOO = Path(sys.executable).with_name("observerzoo")
HERE = Path(__file__).parent


class Timing(NamedTuple):
    """How one process ran."""

    seconds: float
    megabytes: float
    """The peak of the largest single process."""
    status: int
    output: str


def measure(cache: Path, *command: object, limit: float = 1e6) -> Timing:
    """A process that outlasts `limit` seconds is stopped."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pytensor'}",
    }
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes) as process:  # type: ignore[call-overload]
        (alarm := threading.Timer(limit, process.kill)).start()
        output = process.stdout.read()
        alarm.cancel()
        _, status, usage = os.wait4(process.pid, 0)
    seconds, status = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    return Timing(seconds, usage.ru_maxrss / 1024, status, output)


def least_ess(out: Path) -> float | None:
    """Over all that a run reported: ours in summary.csv, a peer's in ess.txt."""
    import pandas as pd

    if (out / "ess.txt").exists():
        return float((out / "ess.txt").read_text())
    if (out / "summary.csv").exists():
        return pd.read_csv(out / "summary.csv")[["ess_bulk", "ess_tail"]].min().min()
    return None


def runs(name: str, who: str, warm: bool, limit: float, *command: object) -> Iterator[str]:
    """Rows of a Markdown table. `OUT` in the command stands for a new folder."""
    with tempfile.TemporaryDirectory() as scratch:
        for cache in ("empty", "warm")[: 1 + warm]:
            (out := Path(scratch) / cache).mkdir()
            parts = (out if part == "OUT" else part for part in command)
            timing = measure(Path(scratch), *parts, limit=limit)
            if timing.seconds > limit:
                yield f"| {name} | {who} | {cache} | stopped at {limit:g} s | | |"
                return
            ess = least_ess(out)
            rate = f"{ess / timing.seconds:.3g}" if ess else ""
            status = f" (exit status {timing.status})" * bool(timing.status)
            if timing.status not in (0, 2, 3):
                print(timing.output[-2000:], file=sys.stderr)
            figures = f"{timing.seconds:.1f} s{status} | {rate} | {timing.megabytes:.0f} MB"
            yield f"| {name} | {who} | {cache} | {figures} |"
