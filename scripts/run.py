"""Set up `.venv` in the checkout with nothing but Python, then run the demo, tests or tools.

Usage: python3 scripts/run.py TASK [the tool's arguments]

The tasks are demo, test, slow, generated, lint, docs, lowest and newest. The last two run the tests
with the oldest and the latest versions of the libraries that `pyproject.toml` allows.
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
PARALLEL = ("-n", "auto", "--maxprocesses", "6", "--dist", "worksteal")
EXTRAS = {
    "demo": "",
    "lint": "[lint]",
    "docs": "[docs]",
    **dict.fromkeys(("test", "slow", "generated"), "[test]"),
    **dict.fromkeys(("lowest", "newest"), "[versions]"),
}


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


def with_versions(which: str, *arguments: str) -> None:
    """Run the tests in a scratch environment, on the package as it is installed for users."""
    resolution = {"lowest": "lowest-direct", "newest": "highest"}[which]
    with tempfile.TemporaryDirectory() as scratch:
        python = str(Path(scratch) / PROGRAMS.name / "python")
        run("uv", "venv", "--quiet", "--python", sys.executable, scratch)
        run("uv", "pip", "install", "--python", python, "--resolution", resolution, ".[test]")
        run(python, "-m", "pytest", *PARALLEL, *arguments)


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("observerzoo needs Python 3.14 or newer.")
    if task not in EXTRAS:
        sys.exit(__doc__)
    set_up(EXTRAS[task])
    if task == "demo":
        run("observerzoo", "demo", *(arguments or ("--out", "results/demo", "--overwrite")))
    elif task == "generated":
        run("python", "-m", "generated", *arguments, folder=ROOT / "tests")
    elif task == "lint":
        lint()
    elif task == "docs":
        run("sphinx-build", "--quiet", "--fail-on-warning", "docs", "build/site", *arguments)
    elif task in ("lowest", "newest"):
        with_versions(task, *arguments)
    else:
        run("pytest", *PARALLEL, "-m", "slow" if task == "slow" else "not slow", *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
