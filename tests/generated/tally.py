"""What became of one generated program: right, wrong, refused, crashed or stopped."""

import gc
import multiprocessing
import threading
import time
import traceback
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import observerzoo.models

from .examination import Wrong, examine
from .grammar import generate

MOST_SECONDS = 600
"""Of processor time, for one program."""
_own = threading.local()


def in_a_process(seed):
    """`outcome` in this thread's worker, which is replaced if it runs out of time or memory."""
    if not hasattr(_own, "pool"):
        _own.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return _own.pool.submit(_in_time, seed).result()
    except BrokenExecutor:
        del _own.pool
        print(f"{seed} stopped (after at most {MOST_SECONDS} s)", flush=True)
        return "stopped"


def _in_time(seed):
    import resource  # not on Windows, where the tests import this file too

    hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + MOST_SECONDS, hard))
    return outcome(seed)


def outcome(seed):
    gc.set_threshold(200_000, 50, 100)  # tracing is a fifth faster
    start = time.perf_counter()
    try:
        examine(generate(seed))
        verdict, detail = "right", ""
    except Wrong as error:
        verdict, detail = "wrong", str(error)
    except Exception as error:
        # A refusal is a ValueError that the package raised itself, by a `raise` of its own.
        last = traceback.extract_tb(error.__traceback__)[-1]
        own = Path(observerzoo.models.__file__).parent in Path(last.filename).parents
        refused = isinstance(error, ValueError) and own and last.line.startswith("raise")
        verdict, detail = (
            ("refused", str(error)) if refused else ("crashed", traceback.format_exc(-6))
        )
    case = generate(seed)
    kind = f"{case.task}, {case.noise}, {case.question}"
    print(f"{seed} {verdict} ({kind}, {time.perf_counter() - start:.0f} s) {detail}", flush=True)
    return verdict
