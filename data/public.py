"""Public data sets, fetched from their authors' repositories. None ships with the package."""

import os
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .reader import APART

SERVER = "https://raw.githubusercontent.com"


class Source(NamedTuple):
    """A public data set: its credit, its files, and how they become trials."""

    citation: str
    licence: str
    folder: str
    """Repository, commit and path."""
    files: dict[str, str]
    """Each file's SHA-256."""
    tidy: Callable[..., pd.DataFrame]


def load(
    name: str, cache: str | PathLike[str] | None = None, server: str | None = None
) -> pd.DataFrame:
    """The trials of "mihali2020", "adler2018" or "acerbi2018". Cite `attrs["citation"]`.

    Parameters
    ----------
    cache
        Where the authors' files are kept: by default OBSERVERZOO_DATA, or the user's cache folder.
    server
        A mirror of GitHub's raw files; or set OBSERVERZOO_SERVER.
    """
    import pooch  # slow to import

    if name not in SOURCES:
        raise ValueError(f"There is no public data set '{name}'. There are: {', '.join(SOURCES)}.")
    source, paths = SOURCES[name], []
    folder = (
        Path(cache or os.environ.get("OBSERVERZOO_DATA") or pooch.os_cache("observerzoo")) / name
    )
    for file, checksum in source.files.items():
        url = f"{server or os.environ.get('OBSERVERZOO_SERVER', SERVER)}/{source.folder}/{file}"
        try:
            paths.append(pooch.retrieve(url, f"sha256:{checksum}", file, folder))
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise OSError(
                f"{file} could not be fetched whole ({cause}). Try again, or download {url}"
                f" yourself and put it at {folder / file}."
            ) from error
    trials = source.tidy(*paths)
    trials.attrs |= {"citation": source.citation, "licence": source.licence}
    return trials


def _structs(path: str, name: str) -> Any:
    from scipy.io import loadmat

    return loadmat(path, squeeze_me=True, struct_as_record=False)[name]


def _mihali(*paths: str) -> pd.DataFrame:
    parts = []
    for experiment, path in enumerate(paths, 1):
        for (subject, kind), entry in np.ndenumerate(_structs(path, "alldata")):
            data, locate = entry.data, kind % 2 == 1
            # Items move left over the empty screen positions, and are numbered from 1 again.
            shown = ~np.isnan(data.stims)
            order = np.argsort(~shown, axis=1, stable=True)
            packed = np.take_along_axis(data.stims, order, 1)
            number = np.column_stack([np.full(len(shown), np.nan), shown.cumsum(1)])
            target, chosen = (
                number[np.arange(len(shown)), np.nan_to_num(place).astype(int)]
                for place in (data.target_loc, data.response)
            )
            table = {
                "experiment": experiment,
                "subject": f"e{experiment}_s{subject + 1:02}",
                "task": "localization" if locate else "detection",
                "condition": "memory" if kind > 1 else "perception",
                "session": data.sess_and_block_num[:, 0].astype(int),
                "block": data.sess_and_block_num[:, 1].astype(int),
                "set_size": data.N.astype(int),
                "target": np.degrees(data.target_val) / 2,
                "target_present": data.target_pres.astype(int),
                "location": target,
                "response": (chosen if locate else data.response).astype(int),
                "rt": data.reaction_time,
            }
            table |= {f"stimulus_{i}": np.degrees(s) / 2 for i, s in enumerate(packed.T, 1)}
            positions = np.where(np.isnan(packed), np.nan, order + 1)
            table |= {f"position_{i}": column for i, column in enumerate(positions.T, 1)}
            parts.append(pd.DataFrame(table))
    return pd.concat(parts, ignore_index=True)


def _adler(path: str) -> pd.DataFrame:
    raw = pd.read_csv(path)
    table = {
        "subject": raw["subject"].map("s{:02}".format),
        "task": raw["task"],
        "stimulus_type": raw["stimtype"].replace({"grate": "gabor"}),
        "difficulty": raw["contrast_id"],
        "stimulus": raw["s"],
        "category": (raw["C"] > 0).astype(int),
        "response": (raw["Chat"] > 0).astype(int),
        "confidence": raw["g"],
        "rt": raw["rt"],
    }
    trials = pd.DataFrame(table)
    # The two tasks have different classes, and nothing in a trial's stimulus would show a mix-up.
    trials.attrs[APART] = "task"
    return trials


def _acerbi(path: str) -> pd.DataFrame:
    parts = []
    for subject, entry in enumerate(_structs(path, "data"), 1):
        trial, _, noise, report, vestibular, visual, cues, *answers = entry.X.all.T
        single = np.where(report == 1, "visual_only", "vestibular_only")
        both = np.where(report == 2, "bisensory_vestibular", "unity")
        answer = np.choose(report.astype(int) - 1, [answers[1], answers[0], answers[2]])
        table = {
            "subject": f"s{subject:02}",
            "trial": trial.astype(int),
            "task": np.where(cues == 1, single, both),
            "visual_noise_level": noise,
            "stimulus_vestibular": vestibular,
            "stimulus_visual": visual,
            "response": (answer == 1).astype(int),
        }
        parts.append(pd.DataFrame(table))
    return pd.concat(parts, ignore_index=True)


SOURCES = {
    "mihali2020": Source(
        "Mihali A, Ma WJ (2020). The psychophysics of visual search with heterogeneous"
        " distractors. bioRxiv 10.1101/2020.08.10.244707.",
        "None stated. Ask the authors before redistributing.",
        "lianaan/Vis_Search/8e27bb950b7b2a54b843339d7a8c7f37a38863ba",
        {
            "alldata_exp1.mat": "adf513cd08ba1ed0033534538d3be9ca9ffe3ee8b34d88fe05c029ffb2c8982f",
            "alldata_exp2.mat": "23589c6e5610b38535a679bb27a3df02e6ce4bd6f066f7acd7558d05eee73920",
        },
        _mihali,
    ),
    "adler2018": Source(
        "Adler WT, Ma WJ (2018). Comparing Bayesian and non-Bayesian accounts of human confidence"
        " reports. PLoS Computational Biology 14(11):e1006572.",
        "MIT",
        "wtadler/confidence/7ac4da2d15605c6a083f53726caa62e4493693f1/neuralnet2",
        {"v3_data.csv": "7202d6dd8e05c04b84a8083233e12d5c17cdd01cd98502b37a69a3568b8a6eb6"},
        _adler,
    ),
    "acerbi2018": Source(
        "Acerbi L, Dokka K, Angelaki DE, Ma WJ (2018). Bayesian comparison of explicit and implicit"
        " causal inference strategies in multisensory heading perception. PLoS Computational"
        " Biology 14(7):e1006110.",
        "MIT",
        "lacerbi/visvest-causinf/8768857953800747c44b820c9d5f8e561f0f200a/VestBMS_ModelWork",
        {"VestBMS_data.mat": "3a1e326748feafd623d1656b20acb7d2d1e076aa05d7d33dec91319215a8287d"},
        _acerbi,
    ),
}
