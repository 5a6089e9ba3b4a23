"""Run every example in the docs, page by page, in the order written.

A block with `title="name"` is saved as that file. In `sh` blocks, `observerzoo` commands are run.
A `text` block holds the start of what the block before it printed.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest

from observerzoo.scripts import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def command(line, monkeypatch, capsys):
    line, _, file = line.partition(" > ")
    monkeypatch.setattr(sys, "argv", shlex.split(line))
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    assert stopped.value.code == 0, line
    if file:
        Path(file).write_text(capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.filterwarnings("error::observerzoo.fitting.FitWarning")
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for language, file, body in BLOCK.findall(text):
        if language == "text":
            assert capsys.readouterr().out.startswith(body)
            continue
        capsys.readouterr()
        if file:
            Path(file).write_text(body)
        elif language == "python":
            exec(body, names)
        else:
            for line in body.replace("\\\n", "").splitlines():
                if line.startswith("observerzoo "):
                    command(line, monkeypatch, capsys)
    for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", text):
        assert (page.parent / link).exists(), link
