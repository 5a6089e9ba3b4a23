"""Reproduce the validation page: published fits beside ours, through the public API alone.

Usage: python scripts/validate.py DATA_FOLDER [STUDY ...]
"""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import optimize, special, stats

from observerzoo import data, fitting, models

DOUBLED = (2 * np.pi / 180) ** 2
"""The papers' precision is in rad⁻² on the doubled angle; times this, it is in deg⁻²."""
UNIFORM: dict[str, Any] = {"distractor": "uniform", "period": 180}


def read(folder: Path, name: str, file: str = "trials.csv") -> pd.DataFrame:
    return data.read_trials(folder / name / file)


def quiet_fit(model: models.Observer, trials: pd.DataFrame, *formulas: str, **options: Any) -> Any:
    return fitting.Fits(fitting.fit_each(model, trials, formulas, progress=False, **options))


def report(name: str, fits: Any) -> None:
    converged = sum(fit.converged for fit in fits.values())
    print(f"{name}: {converged} of {len(fits)} converged without divergences", flush=True)


def mihali_gaps(folder: Path, task: str) -> pd.DataFrame:
    """Our negative log-likelihood at each of the authors' estimates, beside theirs."""
    name, keys = f"mihali2020_search_{task}", ["subject", "condition"]
    theirs = read(folder, name, "authors_fits.csv")
    trials = read(folder, name).merge(theirs, on=keys)
    precision = sum((trials.set_size == n) * trials[f"jbar_{n}"] for n in (2, 3, 4, 6)) * DOUBLED
    locate = task == "localization"
    model = models.VisualSearch(
        **UNIFORM, precision="variable", report="location" if locate else "presence"
    )
    beliefs = {} if locate else {"prior": trials.p_present}
    chances = model.response_probability(
        trials, sigma=precision**-0.5, tau=trials.tau * DOUBLED, **beliefs
    )
    chance = np.clip(
        chances[np.arange(len(trials)), trials.response - locate], 1 / 1200, 1 - 1 / 1200
    )
    # The variance that a 1,200-sample simulation adds to each trial's log probability.
    trials = trials.assign(ours=-np.log(chance), variance=(1 - chance) / (1200 * chance))
    ours = trials.groupby(keys)[["ours", "variance"]].sum()
    both = theirs.set_index(keys).join(ours)
    return both.assign(gap=both.ours - both.neg_log_lik, noise=np.sqrt(both.variance))


def mihali2020(folder: Path) -> pd.DataFrame:
    rows = {}
    for task in ("detection", "localization"):
        gaps = mihali_gaps(folder, task)
        rows[task] = {
            "fits": len(gaps),
            "mean gap": gaps.gap.mean(),
            "mean absolute gap": gaps.gap.abs().mean(),
            "largest": gaps.gap.abs().max(),
            "SD of their simulation": gaps.noise.mean(),
            "fits within one such SD": (gaps.gap.abs() < gaps.noise).sum(),
        }
    return pd.DataFrame(rows).T


def compared(rivals: Any, trials: pd.DataFrame) -> Any:
    study = fitting.study(rivals, trials)
    print(study, flush=True)
    return study


def mazyar_study(folder: Path) -> Any:
    base = fitting.Candidate(models.VisualSearch(**UNIFORM), "sigma ~ 0 + C(set_size)")
    rivals = fitting.factorial(base, precision=["equal", "variable"], rule=["optimal", "max"])
    return compared(rivals, read(folder, "mazyar2013_search_uniform"))


def mazyar_estimates(folder: Path, parameters: pd.DataFrame) -> pd.DataFrame:
    """`parameters` is the study's table of that name."""
    published, tables = read(folder, "mazyar2013_search_uniform", "published_estimates.csv"), []
    for code, theirs in published.groupby("model", sort=False):
        precision, rule = "equal" if code[0] == "E" else "variable", {"O": "optimal", "M": "max"}
        own = parameters.loc[f"precision={precision}, rule={rule[code[2]]}"]
        median = own["median"].unstack(sort=False).rename(columns={"prior": "p_present"})
        ours = {f"J_{n}": median[f"sigma[set_size={n}]"] ** -2 / DOUBLED for n in (1, 2, 4, 8)}
        median = median.assign(**ours, tau=median.get("tau", np.nan) / DOUBLED)
        summary = median.agg(["mean", "sem"]).T.add_prefix("our ")
        theirs = theirs.set_index(["model", "parameter"]).add_prefix("published ")
        tables.append(theirs.join(summary, on="parameter"))
    return pd.concat(tables)


def mazyar2013(folder: Path) -> pd.DataFrame:
    return mazyar_estimates(folder, mazyar_study(folder).tables["parameters"])


def unity(sigma_visual: Any, sigma_vestibular: Any) -> None:
    common = numpyro.sample("common", dist.Bernoulli(0.5))
    visual = numpyro.sample("stimulus_visual", dist.Normal(0, 15))
    other = numpyro.sample("other", dist.Normal(0, 15))
    vestibular = numpyro.deterministic("stimulus_vestibular", jnp.where(common, visual, other))
    numpyro.sample("visual", dist.Normal(visual, sigma_visual))
    numpyro.sample("vestibular", dist.Normal(vestibular, sigma_vestibular))


def beside(theirs: pd.DataFrame, ours: pd.DataFrame, log_likelihood: float) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "their mean": theirs.posterior_mean,
            "our mean": ours["mean"],
            "gap in SDs": (ours["mean"] - theirs.posterior_mean) / theirs.posterior_sd,
            "their SD": theirs.posterior_sd,
            "our SD": ours["sd"],
            "SD ratio": ours["sd"] / theirs.posterior_sd,
            "log-likelihood gap": log_likelihood - theirs.max_log_lik,
        }
    )


def acerbi2018(folder: Path, subjects: tuple[str, ...] = ("s01", "s02", "s03")) -> pd.DataFrame:
    noise = dist.Uniform(0.5, 80)
    model = models.Observer(
        unity,
        infer="common",
        priors={
            "sigma_visual": noise,
            "sigma_vestibular": noise,
            "criterion": dist.Uniform(0.25, 180),
            "lapse": dist.Uniform(0.005, 0.5),
        },
        stimulus=("stimulus_visual", "stimulus_vestibular"),
        measurement=("visual", "vestibular"),
        rule=lambda visual, vestibular, criterion: criterion - jnp.abs(visual - vestibular),
    )
    everyone = read(folder, "acerbi2018_heading").query("task == 'unity'")
    authors, tables = read(folder, "acerbi2018_heading", "authors_fits.csv"), {}
    for subject in subjects:
        trials = everyone[everyone.subject == subject]
        theirs = authors[authors.subject == subject].set_index("parameter")
        best = theirs.mle.to_dict()
        visual = np.array([best.pop(f"sigma_visual_{level}") for level in (1, 2, 3)])
        chances = model.response_probability(
            trials, sigma_visual=visual[trials.visual_noise_level.astype(int) - 1], **best
        )
        log_likelihood = np.log(chances[np.arange(len(trials)), trials.response]).sum()
        fit = fitting.fit(
            model, trials, ["sigma_visual ~ 0 + C(visual_noise_level)"], progress=False
        )
        ours = fit.summary().rename(
            lambda label: label.replace("[visual_noise_level=", "_").strip("]")
        )
        tables[subject] = beside(theirs, ours, log_likelihood)
    return pd.concat(tables)


def acerbi2012(folder: Path) -> pd.DataFrame:
    names = {"weber_sensory": "sigma", "weber_motor": "motor_noise"}
    theirs = (
        read(folder, "acerbi2012_timing", "authors_fits.csv").set_index("parameter").rename(names)
    )
    trials = read(folder, "acerbi2012_timing").query("subject == 's12'")
    # The authors' bins start at multiples of 20 ms; each response moves to its bin's centre.
    trials = trials.assign(response=(np.floor(trials.response / 0.02) + 0.5) * 0.02)
    fraction = dist.Uniform(0.01, 0.5)
    model = models.Estimation(
        noise="weber",
        motor="weber",
        rule=lambda estimate, motor_noise: estimate / (1 + motor_noise**2),
        response_range=(0, 2),
        response_step=0.02,
        priors={
            "sigma": fraction,
            "motor_noise": fraction,
            "prior_mean": dist.Uniform(0.3, 1.95),
            "prior_sd": dist.Uniform(0.0375, 0.75),
            "lapse": dist.Uniform(0.01, 0.2),
        },
    )
    density = model.response_density(trials, trials[["response"]], **theirs.mle)
    fit = fitting.fit(model, trials, ess=4000, progress=False)
    return beside(theirs, fit.summary(), np.log(0.02 * density).sum())


ADLER_TASKS = {"A": {"means": (-4, 4), "sds": (5, 5)}, "B": {"means": (0, 0), "sds": (3, 12)}}
BY_DIFFICULTY = "sigma ~ 0 + C(difficulty)"


def adler_trials(folder: Path, task: str) -> pd.DataFrame:
    trials = read(folder, "adler2018_expt1")
    return trials[trials.task == task].assign(response=lambda t: t.response - 1)


def task_b_log_posterior(trials: pd.DataFrame) -> Callable[[np.ndarray], float]:
    """Derived by hand, for log sigmas, logit prior and logit lapse under the default priors."""
    stimulus, wide = trials.stimulus.to_numpy(), trials.response.to_numpy() == 1
    level, centre = trials.difficulty.to_numpy() - 1, np.log(np.sqrt((3**2 + 12**2) / 2) / 2)

    def log_posterior(theta: np.ndarray) -> float:
        sigma, (prior, lapse) = np.exp(theta[:6]), special.expit(theta[6:])
        narrow, broad = sigma**2 + 3**2, sigma**2 + 12**2
        reach = np.sqrt(
            np.maximum(np.log(broad / narrow) - 2 * theta[6], 0) / (1 / narrow - 1 / broad)
        )[level]
        inside = special.ndtr((reach - stimulus) / sigma[level]) - special.ndtr(
            (-reach - stimulus) / sigma[level]
        )
        total = np.log(lapse / 2 + (1 - lapse) * np.where(wide, 1 - inside, inside)).sum()
        total += 4 * np.log(prior * (1 - prior)) + np.log(lapse) + 10 * np.log1p(-lapse)
        return total - np.sum((theta[:6] - centre) ** 2) / (2 * 1.5**2)

    return log_posterior


def best_of_many_starts(log_posterior: Callable[[np.ndarray], float], starts: int = 60) -> float:
    rng = np.random.default_rng(0)
    points = rng.normal(
        [1, 1.2, 1.5, 2, 2.5, 3, 0, -2.5], [0.6] * 3 + [1] * 3 + [0.3, 1], (starts, 8)
    )
    limits = [(-3, 8)] * 6 + [(-3, 3), (-9, 2)]
    return -min(
        optimize.minimize(lambda t: -log_posterior(t), p, bounds=limits).fun for p in points
    )


def best_draw(fit: Any, log_posterior: Callable[[np.ndarray], float]) -> float:
    posterior = fit.idata["posterior"]
    rates = [special.logit(posterior[name].to_numpy().ravel()) for name in ("prior", "lapse")]
    return max(
        map(
            log_posterior,
            np.column_stack([np.log(posterior["sigma"].to_numpy()).reshape(-1, 6), *rates]),
        )
    )


def adler_modes(folder: Path) -> pd.DataFrame:
    """How far each seed's best draw lies below an independent optimizer's best, in nats."""
    model, everyone, rows = models.Classification(**ADLER_TASKS["B"]), adler_trials(folder, "B"), {}
    for subject, trials in everyone.groupby("subject"):
        log_posterior = task_b_log_posterior(trials)
        best = best_of_many_starts(log_posterior)
        fits = [quiet_fit(model, trials, BY_DIFFICULTY, seed=seed)[subject] for seed in range(3)]
        rows[subject] = {
            f"seed {seed}": best - best_draw(fit, log_posterior) for seed, fit in enumerate(fits)
        }
        rows[subject] |= {
            "modes": fits[0].notes.modes,
            "converged": sum(fit.converged for fit in fits),
        }
    return pd.DataFrame(rows).T


def adler2018(folder: Path) -> pd.DataFrame:
    found = {}
    for task, classes in ADLER_TASKS.items():
        for ratings in (0, 4):
            model = models.Classification(**classes, confidence=ratings)
            fits = found[task, ratings] = quiet_fit(
                model, adler_trials(folder, task), BY_DIFFICULTY
            )
            report(f"Task {task}, {ratings} ratings", fits)
    ours = found["A", 0].summary()["median"].unstack(sort=False).filter(like="sigma").to_numpy()
    theirs = read(folder, "adler2018_expt1", "authors_sigmas.csv").pivot(
        index="subject", columns="difficulty", values="sigma"
    )
    agreement = [stats.spearmanr(ours[:, i], theirs.iloc[:, i]).statistic for i in range(6)]
    table = {
        "their median": theirs.median(),
        "our median": np.median(ours, 0),
        "rank correlation": agreement,
    }
    return pd.DataFrame(table)


def dobs2017(folder: Path) -> pd.DataFrame:
    """An aged face is 35% an old face, whose form lies midway between the two identities."""
    trials = read(folder, "dobs2017_face_cues")
    form = trials.stimulus_form.where(trials.aged == 0, 0.65 * trials.stimulus_form + 0.35 * 0.5)
    cues = {"stimulus_1": form, "stimulus_2": trials.stimulus_motion, "cue_2": "motion"}
    trials = trials.assign(**cues, cue_1=np.where(trials.aged, "aged form", "form"))
    fits = quiet_fit(models.CueCombination(report="choice"), trials, "sigma ~ 0 + C(cue)")
    report("Dobs", fits)
    ours = fits.summary()["median"].unstack(sort=False).quantile([0.25, 0.5, 0.75]).T
    published = {
        "sigma[cue=form]": 0.17,
        "sigma[cue=aged form]": 0.24,
        "sigma[cue=motion]": 0.28,
        "boundary": 0.51,
        "lapse": 0.04,
    }
    ours.columns = ["our lower quartile", "our median", "our upper quartile"]
    return pd.Series(published).to_frame("published median").join(ours)


def adler_models(folder: Path) -> pd.DataFrame:
    model = models.Classification(**ADLER_TASKS["A"], confidence=4)
    levels = {"Bayesian": "zero", "fixed": "fixed", "linear": "linear", "quadratic": "quadratic"}
    rivals = fitting.factorial(fitting.Candidate(model, BY_DIFFICULTY), criterion=levels)
    return compared(rivals, adler_trials(folder, "A")).comparison.table("aic")


def seen(sigma_v: Any, prior_sd: Any) -> None:
    source = numpyro.sample("stimulus_visual", dist.Normal(0, prior_sd))
    numpyro.sample("visual", dist.Normal(source, sigma_v))


def heard(sigma_a: Any, prior_sd: Any, rescale: Any) -> None:
    source = numpyro.sample("stimulus_auditory", dist.Normal(0, prior_sd))
    numpyro.sample("auditory", dist.Normal(rescale * source, rescale * sigma_a))


def both(sigma_v: Any, sigma_a: Any, prior_sd: Any, p_same: Any, rescale: Any, asked: str) -> None:
    """`source` is that of the sense asked about. Its posterior mean is model averaging."""
    common = numpyro.sample("common", dist.Bernoulli(p_same))
    source = numpyro.sample("source", dist.Normal(0, prior_sd))
    other = jnp.where(common, source, numpyro.sample("other", dist.Normal(0, prior_sd)))
    visual = numpyro.deterministic("stimulus_visual", source if asked == "visual" else other)
    sound = numpyro.deterministic("stimulus_auditory", other if asked == "visual" else source)
    numpyro.sample("visual", dist.Normal(visual, sigma_v))
    numpyro.sample("auditory", dist.Normal(rescale * sound, rescale * sigma_a))


def liu_model() -> models.Joint:
    width = dist.LogNormal(1.2, 1)
    priors = {"sigma_v": width, "sigma_a": width, "prior_sd": dist.LogNormal(1.8, 1)}
    priors |= {"p_same": dist.Beta(2, 2), "rescale": dist.LogNormal(0, 0.5)}

    def observer(program: Any, infer: str, *senses: str, **settings: Any) -> models.Observer:
        read = inspect.signature(program).parameters
        return models.Observer(
            program,
            infer,
            {name: prior for name, prior in priors.items() if name in read},
            stimulus=[f"stimulus_{sense}" for sense in senses],
            measurement=senses,
            settings=settings,
            # The observer does not know that its auditory measurement is stretched.
            beliefs={"rescale": 1.0} if "rescale" in read else None,
            response_range=(-45, 45),
        )

    senses = "visual", "auditory"
    tasks = {
        "visual_only": observer(seen, "stimulus_visual", "visual"),
        "auditory_only": observer(heard, "stimulus_auditory", "auditory"),
        "bisensory_visual": observer(both, "source", *senses, asked="visual"),
        "bisensory_auditory": observer(both, "source", *senses, asked="auditory"),
        "unity": observer(both, "common", *senses, asked="visual"),
    }
    return models.Joint(tasks)


def liu_gaps(folder: Path, subjects: Any = None) -> pd.DataFrame:
    """The authors' estimates for constant noise and model averaging, and our likelihood at them."""
    model, everyone = liu_model(), read(folder, "liu_audiovisual")
    theirs = read(folder, "liu_audiovisual", "authors_fits.csv")
    theirs = theirs[theirs.model.str.contains("constant-SingleGaussian-ModelAveraging")]
    theirs = theirs.set_index("subject").loc[subjects or slice(None)].dropna(axis=1)
    for subject, at in theirs.iterrows():
        trials = everyone[everyone.subject == subject]
        two = ~trials.task.str.endswith("only")
        scale = trials.visual_noise_level.map({1: 1, 2: at.scale_2, 3: at.scale_3})
        theirs.loc[subject, "our nll"] = -model.log_likelihood(
            trials,
            sigma_v=at.sigma_v * scale * np.where(two, at.bi_v, 1),
            sigma_a=at.sigma_a * np.where(two, at.bi_a, 1),
            **at[["prior_sd", "p_same", "rescale", "motor_noise", "lapse"]],
        ).sum()
    return theirs.drop(columns="model")


def liu(folder: Path) -> pd.DataFrame:
    gaps = liu_gaps(folder)
    print((gaps["our nll"] - gaps.nll).to_string(), flush=True)
    trials = read(folder, "liu_audiovisual").query("subject == 's01'")
    trials = trials.assign(cues=np.where(trials.task.str.endswith("only"), 1, 2))
    formulas = ["sigma_v ~ C(visual_noise_level) + C(cues)", "sigma_a ~ C(cues)"]
    derived = {
        "scale_2": "exp(sigma_v_coefficient[C(visual_noise_level)[T.2]])",
        "scale_3": "exp(sigma_v_coefficient[C(visual_noise_level)[T.3]])",
        "bi_v": "exp(sigma_v_coefficient[C(cues)[T.2]])",
        "bi_a": "sigma_a[cues=2] / sigma_a[cues=1]",
    }
    fit = fitting.fit(liu_model(), trials, formulas, derived=derived)
    print(fit.verdict, fit.maximum_likelihood()["log_likelihood"], flush=True)
    names = {"sigma_v": "sigma_v[visual_noise_level=1, cues=1]", "sigma_a": "sigma_a[cues=1]"}
    theirs = gaps.loc["s01"].rename(names).rename("theirs")
    return fit.summary().join(theirs, how="inner")


def mazyar_joint(folder: Path, subject: str = "s01") -> pd.DataFrame:
    """Both conditions of their experiment 2, sharing J₁ and the belief, in the paper's units."""
    names = "homogeneous", "heterogeneous"
    tables = [read(folder, f"mazyar2013_search_{name}").assign(condition=name) for name in names]
    trials = pd.concat(tables, ignore_index=True).query("subject == @subject")
    kappa = 32.8
    spread = (kappa * special.i1e(kappa) / special.i0e(kappa) * DOUBLED) ** -0.5
    search = models.VisualSearch(distractor=0, spread=spread, period=180, precision="variable")
    joint = models.Joint(
        {names[0]: search.with_settings(shared=True), names[1]: search}, "condition"
    )
    formulas = ["sigma ~ log(set_size):C(condition)", "tau ~ C(condition)"]
    derived = {
        "J1": f"sigma[set_size=1, condition={names[0]}]^-2 / {DOUBLED}",
        "power": "-2 * sigma_coefficient",
        "their_tau": f"tau / {DOUBLED}",
    }
    fit = fitting.fit(joint, trials, formulas, fixed={"lapse": 0.01}, derived=derived)
    print(fit.verdict, flush=True)
    return fit.summary()


def adler_joint(folder: Path, subject: str = "s01") -> pd.DataFrame:
    """Both tasks' choices, with the noise and the lapse rate shared."""
    trials = pd.concat([adler_trials(folder, task) for task in "AB"]).query("subject == @subject")
    joint = models.Joint({task: models.Classification(**ADLER_TASKS[task]) for task in "AB"})
    fit = fitting.fit(joint, trials, [BY_DIFFICULTY, "prior ~ C(task)"], progress=False)
    print(fit.verdict, fit.maximum_likelihood()["log_likelihood"], flush=True)
    return fit.summary()


def zhou_modes(folder: Path) -> pd.DataFrame:
    """An observer of the offset alone, whose posterior holds two accounts of one subject."""
    trials = read(folder, "zhou2020_collinearity").query("subject == 's01'")
    trials = trials[["eccentricity", "offset", "response"]].rename(columns={"offset": "stimulus"})
    model = models.Classification(means=(0, 0), sds=(0.68, 1e-3))
    fit = fitting.fit(model, trials, "sigma ~ 0 + C(eccentricity)", progress=False)
    draws = fit.idata["posterior"].to_dataset().isel(eccentricity=0, drop=True).to_dataframe()
    each = fit.idata["log_likelihood"]["response"].to_numpy().reshape(len(draws), -1)
    sharp, rows = (draws.sigma < 0.12).to_numpy(), {}
    for name, own in {"sharp": sharp, "broad": ~sharp, "both": sharp | ~sharp}.items():
        scores = {"log-likelihood": np.median(each[own].sum(1)), "p": each[own].var(0).sum()}
        rows[name] = {"share": own.mean(), **draws[own].median(), **scores}
    return pd.DataFrame(rows).T


def calibrated(name: str) -> Any:
    """Simulation-based calibration on simulated designs of 600 trials."""
    model, search = models.ZOO[name](), name == "visual-search"  # type: ignore[call-arg]
    design: Any = pd.DataFrame({"set_size": [4] * 600}) if search else 600
    # Search is slow to fit at chance performance, which much of the default prior gives.
    priors = {"sigma": dist.LogNormal(np.log(5), 0.5)} if search else {}
    candidate = fitting.Candidate(model, priors=priors)
    return fitting.recover(candidate, model.simulate(design, sigma=3.0), 200)


def _ranks(name: str) -> pd.DataFrame:
    found = calibrated(name)
    print(*found.problems, sep="\n")
    return found.calibration().join(found.parameters().filter(like="coverage"))


def search_calibration(_: Path) -> pd.DataFrame:
    return _ranks("visual-search")


def classification_calibration(_: Path) -> pd.DataFrame:
    return _ranks("classification")


STUDIES = [mihali2020, mazyar2013, acerbi2018, acerbi2012, adler2018, adler_modes,
           adler_models, dobs2017, liu, mazyar_joint, adler_joint,
           zhou_modes, search_calibration, classification_calibration]  # fmt: skip

if __name__ == "__main__":
    for study in STUDIES:
        if study.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"\n## {study.__name__}\n", flush=True)
            print(study(Path(sys.argv[1])).to_string(float_format="{:.4g}".format), flush=True)
