"""Examine many generated programs: `python3 scripts/run.py generated FIRST COUNT`."""

import argparse
import collections
import multiprocessing

from .grammar import generate
from .tally import outcome

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int)
parser.add_argument("--workers", type=int, help="by default, one for each core")
parser.add_argument("--show", action="store_true", help="print each program instead")
given = parser.parse_args()
seeds = range(given.first, given.first + given.count)
if given.show:
    print(*(generate(seed).source for seed in seeds), sep="\n")
    raise SystemExit
with multiprocessing.get_context("spawn").Pool(given.workers) as pool:
    tally = collections.Counter(pool.imap_unordered(outcome, seeds))
print(dict(tally))
raise SystemExit(tally["wrong"] + tally["crashed"] > 0 or tally["right"] < 0.95 * len(seeds))
