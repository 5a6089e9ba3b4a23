"""The fit that `observerzoo fit` would make, as a user's script: OUT MODEL FILE [OPTION ...]."""

import sys

from observerzoo import data, fitting
from observerzoo.scripts.cli import arguments, options

out, name, file, *typed = sys.argv[1:]
sets, formulas = (
    [t.partition("=")[2] for t in typed if t.startswith(o)] for o in ("--set", "--formula")
)
model, fixed = options.model_and_values(name, arguments.values("--set", sets))
fit = fitting.fit(model, data.read_trials(file), formulas, fixed=fixed)
fit.save(out, report=False)
sys.exit(0 if fit.converged else 3)
