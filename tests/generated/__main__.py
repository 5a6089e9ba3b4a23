"""Examine many generated programs: `python -m generated FIRST_SEED COUNT`, from `tests`."""

import argparse
import collections
import time
import traceback
from pathlib import Path

import loky

import observerzoo.models

from .examination import Wrong, examine
from .grammar import generate

PER_WORKER = 20
"""Compiled code piles up, so workers are replaced."""


def outcome(seed):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--workers", type=int, default=loky.cpu_count())
    parser.add_argument("--show", action="store_true", help="print each program instead")
    given = parser.parse_args()
    seeds, tally = range(given.first, given.first + given.count), collections.Counter()
    if given.show:
        print(*(generate(seed).source for seed in seeds), sep="\n")
        return 0
    for start in range(0, len(seeds), PER_WORKER * given.workers):
        with loky.ProcessPoolExecutor(given.workers) as pool:
            tally.update(pool.map(outcome, seeds[start : start + PER_WORKER * given.workers]))
    print(dict(tally))
    return int(tally["wrong"] + tally["crashed"] > 0 or tally["right"] < 0.95 * len(seeds))


if __name__ == "__main__":
    raise SystemExit(main())
