import gc
import os
import sys
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", "")  # commands under test keep no cache
matplotlib.use("Agg")
gc.set_threshold(200_000, 50, 100)  # as the command line does; tracing is a fifth faster


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = os.environ.get("OBSERVERZOO_TEST_DATA")
    if not folder:
        pytest.skip("OBSERVERZOO_TEST_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def search_trials():
    return pd.DataFrame({"set_size": [1, 1, 4, 4], "target_present": [0, 1, 0, 1]})


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in an empty folder, for its exit status, output and errors."""
    from observerzoo.scripts import cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["observerzoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return (stopped.value.code, *capsys.readouterr())

    return run
