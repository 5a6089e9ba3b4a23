"""Examine many generated programs: `python3 scripts/run.py generated FIRST COUNT`."""

import argparse
import collections
import os
from concurrent.futures import ThreadPoolExecutor

from .grammar import generate
from .tally import in_a_process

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
with ThreadPoolExecutor(given.workers or os.cpu_count()) as threads:
    tally = collections.Counter(threads.map(in_a_process, seeds))
print(dict(tally))
raise SystemExit(tally["wrong"] + tally["crashed"] > 0 or tally["right"] < 0.95 * len(seeds))
