"""Set up `.venv` in the checkout with nothing but Python, then run the demo, tests or tools.

Usage: python3 scripts/run.py demo | test | slow | generated | lint | docs [the tool's arguments]
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str, folder: Path = ROOT) -> None:
    if status := subprocess.run([PROGRAMS / program, *arguments], cwd=folder).returncode:
        sys.exit(status)


def set_up(extras: str) -> None:
    """Install the package, unless this `pyproject.toml` is installed already."""
    stamp, wanted = ENVIRONMENT / f"installed{extras}.toml", (ROOT / "pyproject.toml").read_bytes()
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {ENVIRONMENT}", flush=True)
        run("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
        stamp.write_bytes(wanted)


def lint() -> None:
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    # mypy finds a namespace package only under a folder of that name.
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "observerzoo").symlink_to(ROOT)
        packages = [f"observerzoo/{name}" for name in ("data", "fitting", "models", "scripts")]
        run("mypy", "--config-file", str(ROOT / "pyproject.toml"), *packages, folder=Path(scratch))


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("observerzoo needs Python 3.11 or newer.")
    if task not in ("demo", "test", "slow", "generated", "lint", "docs"):
        sys.exit(__doc__)
    set_up({"demo": "", "lint": "[lint]", "docs": "[docs]"}.get(task, "[test]"))
    if task == "demo":
        run("observerzoo", "demo", *(arguments or ("--out", "results/demo", "--overwrite")))
    elif task == "generated":
        run("python", "-m", "generated", *arguments, folder=ROOT / "tests")
    elif task == "lint":
        lint()
    elif task == "docs":
        run("sphinx-build", "--quiet", "--fail-on-warning", "docs", "build/site", *arguments)
    else:
        selection = "slow" if task == "slow" else "not slow"
        run(
            "pytest",
            "-n",
            "auto",
            "--maxprocesses",
            "6",
            "--dist",
            "worksteal",
            "-m",
            selection,
            *arguments,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
