"""Pickle a researcher's own code by value, for workers that cannot import it."""

import dis
import io
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_CACHED = type(cache(abs))
_UNPICKLABLE = (pickle.PicklingError, TypeError, ValueError, RecursionError)


def packer() -> Callable[[Any], bytes]:
    """A function that packs anything, with the values that its code reads now."""
    own = {name: module for name, module in sys.modules.copy().items() if _is_own(name, module)}

    def pack(thing: Any) -> bytes:
        with suppress(*_UNPICKLABLE):
            return _with_imports(thing, own)
        # A module may hold a lock or an open file. Workers on this machine can import it.
        unfindable = {n: m for n, m in own.items() if not PathFinder.find_spec(n.split(".")[0])}
        try:
            return _with_imports(thing, unfindable)
        except _UNPICKLABLE as error:
            raise ValueError(
                f"The model cannot be sent to other processes ({error}). Keep that object out of"
                " what its functions read, or run here with --workers 1 (workers=1)."
            ) from None

    return pack


_loaded = lru_cache(64)(pickle.loads)


def unpack(packed: bytes, keep: bool = False) -> Any:
    """With `keep`, the same bytes give the same object, whose compiled code is then reused."""
    thing, modules = (_loaded if keep else pickle.loads)(packed)
    sys.modules.update(modules)
    return thing


def _is_own(name: str, module: Any) -> bool:
    """Whether a module is Python source outside this package, Python's library and pip's."""
    if not isinstance(module, ModuleType) or name.split(".")[0] in ("observerzoo", "__main__"):
        return False
    names = vars(module)
    if (file := names.get("__file__")) is None:
        folders = [Path(folder) for folder in names.get("__path__") or ()]
    else:
        folders = [Path(file).parent] if str(file).endswith(".py") else []
    return names.get("__name__") == name and bool(folders) and not any(map(_is_library, folders))


@cache
def _is_library(folder: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(folder.parts) or any(folder.glob("*.dist-info")):
        return True
    in_package = (folder / "__init__.py").exists() and _is_library(folder.parent)
    return in_package or folder.is_relative_to(sysconfig.get_path("stdlib"))


@contextmanager
def _by_value(modules: dict[str, ModuleType]) -> Iterator[None]:
    with ExitStack() as undo:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        yield


def _with_imports(thing: Any, own: dict[str, ModuleType]) -> bytes:
    """The thing, with the own modules that its functions import only when they are called."""
    modules: dict[str, ModuleType] = {}
    while True:
        pickler = _Pickler(content := io.BytesIO(), own)
        with _by_value(own):
            pickler.dump((thing, modules))
        wanted = {name: own[name] for name in own if name.split(".")[0] in pickler.imported}
        if wanted.keys() <= modules.keys():
            return content.getvalue()
        modules |= wanted


class _Pickler(cloudpickle.Pickler):
    """Pickles the user's own modules and cached functions by value, and notes their imports."""

    def __init__(self, file: io.BytesIO, own: dict[str, ModuleType]) -> None:
        super().__init__(file)
        self._own, self.imported = own, set[str]()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, _CACHED) and self._travels(thing):
            # These pickle by name even where the function inside them would not.
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if isinstance(thing, ModuleType) and self._own.get(thing.__name__) is thing:
            # A package and its modules may refer to each other, so its contents come second.
            skipped = ("__builtins__", "__loader__", "__spec__")
            names = {name: value for name, value in vars(thing).items() if name not in skipped}
            return ModuleType, (thing.__name__,), names
        travels = isinstance(thing, FunctionType) and self._travels(thing)
        if travels and (imported := set(_imports(thing.__code__))):
            package = str(thing.__globals__.get("__package__"))  # for relative imports
            self.imported |= {*imported, package.split(".")[0]}
        return super().reducer_override(thing)

    def _travels(self, function: Any) -> bool:
        name = function.__module__
        return name in self._own or name == "__main__" or name not in sys.modules


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


def _imports(code: CodeType) -> Iterator[str]:
    """The top-level names of the modules that a function's own statements import."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval.split(".")[0]
        elif isinstance(instruction.argval, CodeType):
            yield from _imports(instruction.argval)
