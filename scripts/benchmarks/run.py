"""Time observerzoo and its peers, each as a whole process, and print Markdown tables.

Usage: python scripts/benchmarks/run.py [ROW ...] [--data FOLDER] [--peer PYTHON] [--only WHO]
A ROW may be a pattern, such as 'size/*'. --list names them all.
"""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import matches
import sizes
from timing import HERE, OBSERVERZOO, runs

Command = tuple[str, bool, list[Any]]
"""Who runs, whether a warm cache is timed too, and the command."""


def ours(arguments: list[Any]) -> Iterator[Command]:
    """A fit through the command line, then through Python."""
    yield "command line", True, [OBSERVERZOO, "fit", *arguments, "--no-report", "--out", "OUT"]
    yield "Python", True, [sys.executable, HERE / "from_python.py", "OUT", *arguments]


def rows(options: argparse.Namespace) -> dict[str, Callable[[Path], Iterator[Command]]]:
    def match(name: str) -> Callable[[Path], Iterator[Command]]:
        def commands(file: Path) -> Iterator[Command]:
            prepare, arguments, peers = matches.MATCHES[name]
            prepare(options.data).to_csv(file, index=False)
            yield from ours([arguments[0], file, *arguments[1:]])
            for who, (warm, script, *more) in peers.items() if options.peer else ():
                yield who, warm, [options.peer, HERE / "peers" / script, file, "OUT", *more]

        return commands

    def simulated(row: sizes.Row) -> Callable[[Path], Iterator[Command]]:
        return lambda file: ours(sizes.written(row, file))

    def workflow(name: str) -> Callable[[Path], Iterator[Command]]:
        return lambda file: iter(
            [("command line", False, [OBSERVERZOO, *sizes.workflow(name, file)])]
        )

    def study(file: Path) -> Iterator[Command]:
        matches.MATCHES["hierarchical-search"].trials(options.data).to_csv(file, index=False)
        (plan := file.with_name("study.toml")).write_text(matches.STUDY, encoding="utf-8")
        yield "command line", False, [OBSERVERZOO, "study", plan, "--out", "OUT"]

    found = {f"peers/{name}": match(name) for name in matches.MATCHES} | {"peers/study": study}
    found |= {name: simulated(row) for name, row in sizes.ROWS.items()}
    return found | {f"workflow/{name}": workflow(name) for name in sizes.WORKFLOWS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"])
    parser.add_argument("--data", type=Path, help="the folder of public data, for the peers' rows")
    parser.add_argument("--peer", help="a Python with the packages in peers/requirements.txt")
    parser.add_argument("--only", action="append", help="such as 'command line' or PyVBMC")
    parser.add_argument("--empty", action="store_true", help="skip the runs with a warm cache")
    parser.add_argument("--limit", type=float, default=3600, help="seconds for one process")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    known = rows(options)
    chosen = [name for pattern in options.rows for name in fnmatch.filter(known, pattern)]
    if options.list:
        sys.exit("\n".join(chosen))
    print("| row | run by | cache | time | ESS per second | peak memory |\n" + "| --- " * 6 + "|")
    for name in (n for n in chosen if options.data or not n.startswith("peers/")):
        with tempfile.TemporaryDirectory() as scratch:
            for who, warm, command in known[name](Path(scratch) / "trials.csv"):
                if who in (options.only or [who]):
                    twice = warm and not options.empty
                    for line in runs(name, who, twice, options.limit, *command):
                        print(line, flush=True)


if __name__ == "__main__":
    main()
