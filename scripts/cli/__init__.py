"""The `observerzoo` command. Heavy imports wait until a command needs them, so help is quick."""

import gc
import io
import os
import sys
from pathlib import Path

import platformdirs
import typer

from . import cache, fit_commands, model_commands, own_files, study_commands
from .arguments import BAD_INPUT

app = typer.Typer(
    help="Fit Bayesian observer models to trials from perception experiments.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (fit_commands, study_commands, model_commands):
    app.add_typer(commands.app)


def _set_defaults() -> None:
    """Libraries read these when they are imported."""
    if "jax" not in sys.modules:
        folder = platformdirs.user_cache_path("observerzoo") / "compiled"
        if chosen := os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder)):
            cache.tidy(Path(chosen), bounded=chosen == str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # The chains fill the cores already, and idle BLAS threads spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    # Tracing makes millions of objects that live on; scanning them again and again costs seconds.
    gc.set_threshold(200_000, 50, 100)
    _set_defaults()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Windows pipe lacks most characters
    try:
        app()
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
    finally:
        own_files.forget()
        gc.freeze()
