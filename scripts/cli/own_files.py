"""Run a researcher's Python file, which may import others that lie beside it."""

import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

_beside: dict[str, Path] = {}
"""The modules that files have imported from their own folder, with that folder."""


@cache
def run(path: Path) -> ModuleType:
    """The file as a module. `path` is absolute."""
    specification = importlib.util.spec_from_file_location(f"own_model_{path.stem}", path)
    if not path.is_file() or specification is None or specification.loader is None:
        raise ValueError(f"{path} is not a Python file. Name a model as path/to/file.py:name.")
    # Two folders may each have a helper of one name, and each file must get its own.
    for name in [
        n for n, folder in _beside.items() if folder != path.parent and _holds(path.parent, n)
    ]:
        del _beside[name]
        sys.modules.pop(name, None)
    before = set(sys.modules)
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.insert(0, str(path.parent))
    # Stored bytecode misses an edit that is made within a second and keeps the file's length.
    stores, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        specification.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = stores
        _beside.update(
            {n: path.parent for n in sys.modules.keys() - before if _holds(path.parent, n)}
        )
    return module


def forget() -> None:
    """Let the next command in this process see the files as they are then."""
    run.cache_clear()
    while _beside:
        sys.modules.pop(_beside.popitem()[0], None)


def _holds(folder: Path, name: str) -> bool:
    """Whether the folder has the module, or the package that it is part of."""
    top = folder / name.split(".")[0]
    return top.with_suffix(".py").is_file() or any(top.glob("*.py"))
