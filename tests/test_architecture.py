"""The rules of the architecture page."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

from observerzoo import fitting, models

ROOT = Path(__file__).parents[1]
FOLDERS = ("data", "models", "fitting", "scripts/cli")
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for folder in FOLDERS
    for file in (ROOT / folder).rglob("*.py")
}
TREES = {name: ast.parse(file.read_text("utf-8")) for name, file in FILES.items()}
ZOO_FILES = [model.__module__.removeprefix("observerzoo.") for model in models.ZOO.values()]


def imports(name):
    """(module, imported name) for each of the package's own, even in functions or for typing."""
    package = ".".join(["observerzoo", *FILES[name].relative_to(ROOT).parent.parts])
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if module.startswith("observerzoo"):
                yield from ((module.partition(".")[2], alias.name) for alias in node.names)


@pytest.mark.parametrize("depth", [1, 2, 3], ids=["top folders", "subfolders", "files"])
def test_imports_have_no_cycles(depth):
    def unit(module):
        return ".".join(module.split(".")[:depth])

    needs = {}
    for name in FILES:
        for module, member in imports(name):
            whole = f"{module}.{member}".lstrip(".")
            needs.setdefault(unit(name), set()).add(unit(whole if whole in FILES else module))
    assert len(needs) >= 3
    graphlib.TopologicalSorter({name: own - {name} for name, own in needs.items()}).prepare()


@pytest.mark.parametrize(
    "name", [name for name in FILES if name.startswith(("fitting", "scripts"))]
)
def test_nothing_reaches_into_the_internals_of_models(name):
    for module, member in imports(name):
        if module.startswith("models"):
            assert module == "models" and member in models.__all__, (module, member)
    attributes = {node.attr for node in ast.walk(TREES[name]) if isinstance(node, ast.Attribute)}
    assert not attributes & {"definition", "integrand", "experiment", "behaviour"}


def test_sampling_knows_only_a_log_density():
    for name in (name for name in FILES if name.startswith("fitting.sampling")):
        assert {member for module, member in imports(name) if module == "models"} <= {"compiling"}


def test_every_class_says_what_it_is():
    classes = [n for tree in TREES.values() for n in ast.walk(tree) if isinstance(n, ast.ClassDef)]
    assert classes and not [node.name for node in classes if not ast.get_docstring(node)]


@pytest.mark.parametrize("name", ZOO_FILES)
def test_a_zoo_file_uses_only_exported_names_and_works_anywhere(name):
    assert {module for module, _ in imports(name)} == {"models.toolkit"}
    assert {member for _, member in imports(name)} <= set(models.toolkit.__all__)
    exec(FILES[name].read_text("utf-8"), {"__name__": "elsewhere"})


def test_a_changed_copy_of_a_zoo_file_is_a_new_model_that_fits(tmp_path):
    source = FILES["models.visual_search"].read_text("utf-8")
    assert source.count("1 / sigma**2") == 1
    (file := tmp_path / "shared_resource.py").write_text(
        source.replace("1 / sigma**2", "1 / (4 * sigma**2)"), "utf-8"
    )
    specification = importlib.util.spec_from_file_location("shared_resource", file)
    specification.loader.exec_module(copy := importlib.util.module_from_spec(specification))

    # One item, and twice the stated noise: "present" if the measurement is nearer 0 than 10.
    trials = pd.DataFrame({"set_size": 1, "target_present": np.resize([0, 1], 800)})
    right = np.random.default_rng(0).random(800) < special.ndtr(5 / (2 * 2.5))
    trials["response"] = np.where(right, trials.target_present, 1 - trials.target_present)
    fixed = {"prior": 0.5, "lapse": 0}
    fit = fitting.fit(copy.VisualSearch(), trials, fixed=fixed, progress=False)
    sigma = fit.summary().loc["sigma"]
    assert fit.converged and fit.notes.own
    assert abs(sigma["median"] - 2.5 / special.ndtri(right.mean())) < 0.4 * sigma["sd"]
