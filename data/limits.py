"""How large a file may be. Each limit is checked before the memory that it guards is taken."""

from pathlib import Path

import numpy as np

MOST_BYTES = 2**30
MOST_ROWS = 4_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 50_000_000
MOST_TRIALS = 2_000_000
SPLIT = "Split it, say by subject, or leave out the columns not needed."
_CHUNK = 2**23


def check_bytes(count: int, unpacked: bool = False) -> None:
    if count > MOST_BYTES:
        raise ValueError(f"it is larger than 1 GB{' once unpacked' * unpacked}. {SPLIT}")


def check_shape(rows: int, columns: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"it has more than {MOST_ROWS:,} lines. Split it, say by subject.")
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"it has more than {MOST_COLUMNS:,} columns. Give each trial a row, and leave out the"
            " columns not needed."
        )
    check_cells(rows * columns)


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise ValueError(f"it has more than {MOST_CELLS:,} cells. {SPLIT}")


def check_text(path: Path) -> None:
    """Count the line ends, and the separators outside quotes, without holding the file."""
    counts, quoted = np.zeros(256, int), False
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            codes = np.frombuffer(chunk, np.uint8)
            if quoted or b'"' in chunk:
                inside = np.logical_xor.accumulate(codes == ord('"')) ^ quoted
                codes, quoted = codes[~inside], bool(inside[-1])
            for mark in b"\n\r,;\t|{":
                counts[mark] += np.count_nonzero(codes == mark)
            counts[ord(" ")] += np.count_nonzero((codes[:-1] == ord(" ")) & (codes[1:] > ord(" ")))
            lines, marks = counts[list(b"\n\r")].max(), counts[list(b",;\t|")].max()
            cells, records = marks if marks > lines else counts[ord(" ")], counts[ord("{")]
            if records > MOST_ROWS:
                raise ValueError(f"it has more than {MOST_ROWS:,} records. {SPLIT}")
            # JSON may have a line for each value, or one for all.
            if not records and path.suffix.lower() != ".json":
                check_shape(lines, 0)
                check_shape(0, cells // (lines + 1))
            check_cells(cells + lines * (not records))
