import subprocess
import sys

GLOBAL_STATE = """
import os
import jax, matplotlib, numpy as np, numpyro

def state():
    return (dict(jax.config.values), dict(matplotlib.rcParams.copy()), np.geterr(),
            dict(os.environ), np.random.get_state()[1].tolist(),
            numpyro.distributions.Distribution._validate_args)

before = state()
from observerzoo import data, fitting, models
example = data.example("discrimination")
fitting.fit(models.Discrimination(**example.settings), example.trials, progress=False).plot_checks()
for was, now in zip(before, state()):
    assert was == now, (was, now)
"""


def test_importing_and_fitting_change_no_global_state():
    subprocess.run([sys.executable, "-c", GLOBAL_STATE], check=True)


def test_help_imports_nothing_heavy():
    code = (
        "import sys, observerzoo.scripts.cli; sys.exit(bool({'jax', 'pandas'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
