"""Keep the folder of compiled code small and whole. JAX neither bounds nor mends it."""

import os
import re
import time
import zlib
from contextlib import suppress
from importlib import import_module
from pathlib import Path

MOST_BYTES = 500 * 2**20
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")
_MARKER = ".checked"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def tidy(folder: Path, bounded: bool) -> None:
    """Delete damaged entries, which JAX then writes again; if `bounded`, the least used too."""
    # Another command may be at work there, and the folder may be read-only.
    with suppress(OSError):
        marker, now = folder / _MARKER, time.time()
        checked = marker.stat().st_mtime if marker.exists() else 0.0
        found = {folder / e.name: e.stat() for e in os.scandir(folder) if _ENTRY.fullmatch(e.name)}
        kept = 0
        for file in sorted(found, key=lambda f: -max(found[f].st_atime, found[f].st_mtime)):
            kept += found[file].st_size
            if bounded and kept > MOST_BYTES or found[file].st_mtime >= checked and _damaged(file):
                file.unlink(missing_ok=True)
        marker.touch()
        os.utime(marker, (now - 2, now - 2))  # file systems round their times


def _damaged(file: Path) -> bool:
    """JAX packs entries with Zstandard, or with zlib if Python was built without it."""
    packed = file.read_bytes()
    try:
        codec = import_module("compression.zstd") if packed.startswith(_ZSTANDARD) else zlib
        codec.decompress(packed)
    except Exception:  # each codec has an error of its own
        return True
    return False
