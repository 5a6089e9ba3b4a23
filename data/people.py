"""Who is who: the column that tells people apart, and the question to ask if it is not clear."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import cells

PART, NUMBER = "part_id", "subject_in_file"
"""Added columns: which of a file's tables a trial is from, and the same where they are people."""
_HOW = "observerzoo_subjects"
"""In `DataFrame.attrs`: what told the subjects apart, and their labels then."""

_PERSON = "subject|subj|sbj|participant|observer|worker|proband|versuchsperson|teilnehmer|sujet"
_CREATURE = (
    "sub|partic|ppt|ppn|pp|ptp|vp|animal|mouse|monkey|rat|patient|listener|rater|respondent"
    "|volunteer|user|infant|child|prolific|mturk|sona"
)
_LABEL = "p?id|idx|index|identifier|ind|nr|no|num|number|n|code|name|label|initials|uu?id"
_CERTAIN = re.compile(
    rf"(?:{_PERSON})s?|(?:{_PERSON}|{_CREATURE})(?:private|public)?(?:{_LABEL})"
    rf"|(?:id|nr|no|num)(?:{_PERSON})|(?:prolific|mturk|amazon)worker(?:id)?"
)
_LIKELY = re.compile(rf"(?:{_CREATURE})s?|(?:obs|person)(?:{_LABEL})?|[psu]?id|initials")
_THINGS = re.compile(
    "trial|stim|item|im(?:a?ge?)|block|cond|contrast|node|target|categ|class|task|level|event|screen"
    "|pic|sound|word|scene|face|list|set|display|cue|loc|pos|exp|study|batch|resp|loop|noise|pair|row"
)
_USUAL = ("participant", "participant_id", "subject_id", "subj", "subj_id", "subject_nr")
_VISIT = "jatosstudyresultid"
_NO_LABEL = {"blind", "blinded", "null", "none", "undefined"}


class Sign(IntEnum):
    """How surely a column's name says that it holds people."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


class Finding(NamedTuple):
    """Each row's person and how that was found, or the question to ask if it is unclear."""

    labels: pd.Series | None = None
    how: str = ""
    """What gave the labels, as in "the column 'participant'"."""
    question: str | None = None


def sign(name: Any) -> Sign:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    whole, last = "".join(words), re.sub(r"[\W_]", "", str(name).lower().rpartition(".")[2])
    alike = [word for word in ("subject", "participant") if abs(len(word) - len(whole)) <= 1]
    misspelt = difflib.get_close_matches(whole, alike, 1, 0.85)
    if _CERTAIN.fullmatch(whole) or _CERTAIN.fullmatch(last) or misspelt:
        return Sign.CERTAIN
    person = any(re.fullmatch(rf"(?:{_PERSON})s?(?:{_LABEL})?", word) for word in words)
    labelled = any(re.fullmatch(rf"(?:{_PERSON})?(?:{_LABEL})", word) for word in words)
    if _LIKELY.fullmatch(whole) or (person and labelled and not _THINGS.search(whole)):
        return Sign.LIKELY
    is_id = words[-1:] == ["id"] or re.search("(?:run|session|result|assignment)id$", whole)
    return Sign(bool(person or whole == "name" or (is_id and not _THINGS.search(whole))))


def may_name(name: Any) -> bool:
    return sign(name) > Sign.NONE


def is_plural(name: str) -> bool:
    """Whether a variable of this name would hold a table for each person."""
    return bool(re.fullmatch(rf"(?i)(all_?)?({_PERSON}|{_CREATURE})s?(_?data)?", name))


def is_label(name: str) -> bool:
    return bool(re.fullmatch(rf"(?i)({_PERSON}|{_CREATURE}|s|p)[ _-]?\d+", name))


def candidates(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The labels in each column that may name people."""
    names = [
        name
        for name in table.columns.drop_duplicates(keep=False)
        if may_name(name) or _is_visit(name)
    ]
    if {"expname", "psychopyversion"} & {str(name).lower() for name in table} and "date" in table:
        names.append("date")  # PsychoPy dates each run
    found = {
        name: cells.labels(table[name]) for name in sorted(names, key=lambda n: n not in _USUAL)
    }
    found = {n: labels.mask(labels.str.lower().isin(_NO_LABEL)) for n, labels in found.items()}
    return {name: labels for name, labels in found.items() if labels.notna().any()}


def find(table: pd.DataFrame, skip: Collection[str] = (), alone: bool = True) -> Finding:
    """Who did each trial of a table with no `subject` column, if that is clear.

    The table is not `alone` if it is one of several files, each of which may name one person.
    """
    columns = {name: labels for name, labels in candidates(table).items() if name not in skip}
    visits = next((name for name in columns if _is_visit(name)), None)
    if visits or PART in columns:
        # Online, these are a counterbalancing number, and an account that visitors may share.
        shared = [n for n in columns if re.search(r"(?i)^subject_nr$|jatos_?worker", str(n))]
        visits = visits or (PART if shared else None)
        columns = {name: labels for name, labels in columns.items() if name not in shared}
    varied = [name for name, labels in columns.items() if labels.nunique() > 1]
    certain = [name for name in columns if sign(name) == Sign.CERTAIN]
    likely = [n for n in varied if sign(n) == Sign.LIKELY and _could_be_labels(columns[n])]
    blocked = [name for name in likely if _in_blocks(columns[name])]
    clear = [name for name in blocked if not _fixes_stimulus(table, name)]
    likely = [name for name in likely if name in blocked or not _fixes_stimulus(table, name)]
    runs = _jspsych_runs(table)

    def by(name: str) -> Finding:
        labels = table[name]
        if runs.labels is not None:
            by_run = columns[name].groupby(runs.labels.to_numpy())
            # A typed label is on one row of its run.
            labels = by_run.transform("first") if by_run.nunique().max() == 1 else labels
        return Finding(labels, f"the column '{name}'")

    for names in ([name for name in certain if name in varied], [] if certain else clear):
        if names:
            best = max(names, key=lambda name: columns[name].count())
            others = [name for name in names if not same_people(columns[name], columns[best])]
            return _ask([best, *others], columns) if others else by(best)
    if certain:
        return _ask(clear, columns) if clear else by(certain[0])
    if visits:
        return by(visits)
    if NUMBER in table:
        return Finding(table[NUMBER], "their places in the file")
    if runs.labels is not None:
        return runs
    possible = [n for n in varied if sign(n) <= Sign.POSSIBLE and _in_blocks(columns[n])]
    if likely or possible:
        return _ask(likely + possible, columns)
    lone = [n for n in columns if not alone and n not in varied and sign(n) == Sign.LIKELY]
    return by(lone[0]) if lone else runs


def same_people(a: pd.Series, b: pd.Series) -> bool:
    """Whether two columns group the rows alike, where both are filled in."""
    pairs = pd.DataFrame({"a": a.to_numpy(), "b": b.to_numpy()}).dropna().drop_duplicates()
    return len(pairs) == pairs["a"].nunique() == pairs["b"].nunique()


def identified(trials: pd.DataFrame, skip: Collection[str] = ()) -> pd.DataFrame:
    """The trials with a `subject` column, if another clearly is one. Raises if one may be."""
    if "subject" in trials:
        return trials
    found = find(trials, skip)
    if found.question:
        raise ValueError(found.question)
    if found.labels is None:
        return trials
    return noted(trials.assign(subject=found.labels.to_numpy()), found.how)


def noted(trials: pd.DataFrame, *hows: str) -> pd.DataFrame:
    """Remember what gave the `subject` column its labels."""
    if hows and "subject" in trials:
        labels = sorted(map(str, trials["subject"].dropna().unique()))
        trials.attrs = {**trials.attrs, _HOW: [" and ".join(dict.fromkeys(hows)), labels]}
    return trials


def account(trials: pd.DataFrame) -> str:
    """A sentence on how people were told apart."""
    if "subject" not in trials:
        return "All trials were taken as one person's."
    labels = set(map(str, trials["subject"].dropna().unique()))
    how, then = trials.attrs.get(_HOW, ("", ()))
    how = how if labels <= set(then) else "the column 'subject'"
    if len(labels) == 1:
        return f"All trials were taken as one person's, by {how}."
    return f"{len(labels):,} subjects were told apart by {how}."


def _ask(names: Iterable[str], columns: dict[str, pd.Series]) -> Finding:
    names = list(names)[:4]
    listed = " or ".join(f"'{name}' ({columns[name].nunique():,} values)" for name in names)
    return Finding(question=_question(f"The column {listed} may name people.", names[0]))


def _question(doubt: str, name: str) -> str:
    return (
        f"{doubt} Say which column does, as in --column {shlex.quote(f'subject={name}')}, or that"
        " all the trials are one person's, with --subjects one. In data.read_trials, which also"
        f" takes a DataFrame, those are columns={{'subject': {name!r}}} and subjects='one'."
    )


def _is_visit(name: Any) -> bool:
    return re.sub(r"[\W_]", "", str(name).lower()).endswith(_VISIT)


def _could_be_labels(labels: pd.Series) -> bool:
    """Not a value for each row, nor a measurement or a list."""
    distinct = pd.Series(labels.dropna().unique())
    return len(distinct) < labels.count() and not distinct.str.match(r"[\[{]|-?\d*\.\d+$").all()


def _in_blocks(labels: pd.Series) -> bool:
    """Whether each label's rows come together, as a person's do, in a few sessions at most."""
    codes = pd.factorize(labels.dropna())[0]
    blocks, distinct = 1 + np.count_nonzero(np.diff(codes)), codes.max() + 1
    return bool(len(codes) >= (2 if blocks == distinct else 20) * blocks)


def _fixes_stimulus(table: pd.DataFrame, name: str) -> bool:
    """Whether each label has one stimulus, as if it numbered the stimuli."""
    stimuli = [
        n for n in table.columns.drop_duplicates(keep=False) if str(n).lower().startswith("stim")
    ]
    labels = cells.as_text(table[name]).to_numpy()
    each = [cells.as_text(table[n]).groupby(labels).nunique().max() for n in stimuli[:4]]
    return max(each, default=2) == 1


def _jspsych_runs(table: pd.DataFrame) -> Finding:
    """jsPsych counts trials and time afresh for each visitor."""
    plugins = "trial_type" in table and "-response" in str(set(table["trial_type"][:50]))
    if "trial_index" not in table or not (
        plugins or {"internal_node_id", "time_elapsed"} & set(table)
    ):
        return Finding()
    index = pd.to_numeric(table["trial_index"], errors="coerce")
    time = pd.to_numeric(table.get("time_elapsed", index), errors="coerce")
    steps = pd.DataFrame({"index": index.to_numpy(), "time": time.to_numpy()}).ffill().bfill()
    falls = steps.diff() < 0
    run = falls.any(axis=1).cumsum() + 1
    moved = steps[steps.diff().ne(0).any(axis=1)]

    def could_be_one_visit(rows: pd.DataFrame) -> bool:
        rows = rows.sort_values("index")
        return rows["index"].is_unique and rows["time"].is_monotonic_increasing

    if run.iloc[-1] == 1 or could_be_one_visit(moved):
        return Finding()
    each = [rows for _, rows in moved.groupby(run)]
    if (
        (falls["time"] >= falls["index"]).all()
        and all(map(could_be_one_visit, each))
        and not any(could_be_one_visit(pd.concat(each[i : i + 2])) for i in range(len(each) - 1))
    ):
        labels = pd.Series(("run " + run.astype(str)).to_numpy(), table.index)
        return Finding(labels, "where jsPsych's trial_index starts again")
    doubt = "jsPsych's trial_index repeats, as for several people, but the rows are out of order."
    return Finding(question=_question(doubt, "YOURS"))
