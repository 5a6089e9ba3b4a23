"""Run independent tasks on this machine's cores or on a Dask cluster, outliving any that fail."""

import dataclasses
import gc
import hashlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from ...models import compiling
from ..jobs import Job
from . import packing

_MOST_WORKERS = 8
"""By default, since each holds about 600 MB."""
_ONE_FIT = threading.Lock()


class Failure(NamedTuple):
    """Why a task gave no result."""

    reason: str


class Task(NamedTuple):
    """One call for a worker to make."""

    function: Callable[..., Any]
    jobs: tuple[Job, ...]
    arguments: tuple[Any, ...]


def run(
    tasks: Mapping[Any, Task], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Any, Any]]:
    """Yield (key, result or `Failure`) as each task ends. Neighbours share compiled code."""
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise ValueError(f"workers must be a whole number, 1 or more, not {workers!r}.")
    if workers is None:
        # Processes would only fight over one accelerator's memory.
        workers = 1 if compiling.accelerated() else min(compiling.cores(), _MOST_WORKERS)
    if scheduler is None and min(workers, len(tasks)) <= 1:
        return zip(tasks, map(_attempt, tasks.values()), strict=True)
    pack = packing.packer()
    pack_model = cache(pack)
    packed = {key: _packed(task, pack, pack_model) for key, task in tasks.items()}
    return _on_cores(packed, workers) if scheduler is None else _on_dask(packed, scheduler)


def _attempt(task: Task) -> Any:
    try:
        return task.function(*task.jobs, *task.arguments)
    except Exception as error:
        explained = isinstance(error, ValueError)
        return Failure(str(error) if explained else f"{type(error).__name__}: {error}")


def _packed(
    task: Task, pack: Callable[[Any], bytes], pack_model: Callable[[Any], bytes]
) -> tuple[bytes, tuple[bytes, ...]]:
    """Models travel apart, so that a worker knows one again and reuses what it has compiled."""
    bare = tuple(dataclasses.replace(job, model=None) for job in task.jobs)  # type: ignore[arg-type]
    return pack(task._replace(jobs=bare)), tuple(pack_model(job.model) for job in task.jobs)


def _work(packed: tuple[bytes, tuple[bytes, ...]]) -> Any:
    # A Dask worker may have several threads, but one fit's chains fill its cores.
    with _ONE_FIT:
        try:
            task = packing.unpack(packed[0])
            models = [packing.unpack(model, keep=True) for model in packed[1]]
        except ImportError as error:
            return Failure(
                f"A worker lacks what the model imports ({error}). Install that there, or run here"
                " with --workers 1 (workers=1)."
            )
        pairs = zip(task.jobs, models, strict=True)
        jobs = tuple(dataclasses.replace(job, model=model) for job, model in pairs)
        return _attempt(task._replace(jobs=jobs))


def _prepare() -> None:
    from loky import process_executor

    # loky takes a few models' compiled code for a leak, and would restart the process.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2 * 10**9
    gc.set_threshold(200_000, 50, 100)


def _process() -> Any:
    import loky

    environment = {"OPENBLAS_NUM_THREADS": "1", **compiling.cache_environment()}
    # The timeout ends a worker whose study was killed.
    return loky.ProcessPoolExecutor(1, timeout=30, env=environment, initializer=_prepare)


def _on_cores(packed: Mapping[Hashable, Any], workers: int) -> Iterator[tuple[Any, Any]]:
    """One process per worker, so that a crash costs one task a second try and the rest nothing."""
    keys, count = list(packed), min(workers, len(packed))
    shares = [
        deque(keys[len(keys) * i // count : len(keys) * (i + 1) // count]) for i in range(count)
    ]
    done, pools, lock = queue.SimpleQueue[Any](), list[Any](), threading.Lock()

    def serve(own: deque[Any]) -> None:
        pool, crashed = None, None
        while True:
            with lock:
                if not any(shares):
                    return
                key = own.popleft() if own else max(shares, key=len).pop()
            try:
                with lock:
                    if pool is None and shares:
                        pools.append(pool := _process())
                assert pool is not None
                done.put((key, pool.submit(_work, packed[key]).result()))
            except Exception as error:
                pool = None
                if crashed == key:
                    done.put((key, Failure(f"Its process failed twice ({type(error).__name__}).")))
                else:
                    own.appendleft(crashed := key)

    for share in shares:
        threading.Thread(target=serve, args=(share,), daemon=True).start()
    try:
        yield from (done.get() for _ in keys)
    finally:
        with lock:
            shares.clear()
        for pool in pools:
            with suppress(Exception):
                pool.shutdown(kill_workers=True)


def _on_dask(packed: Mapping[Hashable, Any], scheduler: str) -> Iterator[tuple[Any, Any]]:
    """The scheduler gives a lost worker's tasks to the others. Workers need no shared disk."""
    try:
        import distributed
    except ImportError:
        raise ValueError("A scheduler needs Dask: pip install 'observerzoo[dask]'.") from None

    with distributed.Client(scheduler, set_as_default=False) as client:
        keys, pending = {}, distributed.as_completed(loop=client.loop)
        for key, task in packed.items():
            name = f"observerzoo-{hashlib.sha256(repr((client.id, key)).encode()).hexdigest()}"
            keys[name] = key
            pending.add(client.submit(_work, task, key=name))
        for future in pending:
            try:
                result = future.result()
            except Exception as error:
                result = Failure(f"{type(error).__name__}: {error}")
            future.release()
            yield keys[future.key], result
