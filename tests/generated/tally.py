"""What became of one generated program: right, wrong, refused or crashed."""

import gc
import time
import traceback
from pathlib import Path

import observerzoo.models

from .examination import Wrong, examine
from .grammar import generate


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
