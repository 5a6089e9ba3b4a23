"""Say what a long fit is doing, on standard error."""

from typing import Any, Self

from rich.console import Console
from rich.text import Text


class _Cell:
    """A line under a notebook's cell. Rich's own would need widgets to be installed."""

    def start(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def update(self, text: Text) -> None:
        self._handle.update({"text/plain": text.plain}, raw=True)

    def stop(self) -> None:
        self.update(Text())


class Progress:
    """One live line in a terminal or notebook; a line per stage in a log."""

    def __init__(self, shown: bool, prefix: str = "") -> None:
        self._console, self._prefix, self._stage = Console(stderr=True, quiet=not shown), prefix, ""
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._status: Any = _Cell() if self._console.is_jupyter else self._console.status("")

    def __enter__(self) -> Self:
        if self._live:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._status.stop()

    def tell(self, stage: str, detail: str = "") -> None:
        if self._live:
            self._status.update(Text(f"{self._prefix}{stage}{detail}"))
        elif stage != self._stage:
            self._console.print(Text(f"{self._prefix}{stage}"))
        self._stage = stage

    def milestone(self, stage: str, done: int, goal: int) -> None:
        """Like `count`, for work so long that a log should show each tenth of it."""
        self.tell(f"{stage}: {10 * done // goal * 10}%", f" ({done} of {goal})")

    def count(self, stage: str, done: int, goal: int) -> None:
        self.tell(stage, f": {done} of {goal}")
