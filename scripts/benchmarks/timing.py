"""Time a whole process, with no compilation cache. Needs Linux."""

import os
import subprocess
import sys
import time
from pathlib import Path

OBSERVERZOO = Path(sys.executable).with_name("observerzoo")


def measure(*command: object) -> tuple[float, float]:
    """Seconds on the wall, and peak memory in MB. A fit that does not converge is an error."""
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        text=True,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    return time.perf_counter() - start, usage.ru_maxrss / 1024
