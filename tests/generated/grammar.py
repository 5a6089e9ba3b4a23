"""A grammar of generative programs. Each seed gives the source of one, as a researcher types it."""

from dataclasses import dataclass, field

import numpy as np

NOISES = {
    "gaussian": "dist.Normal({s}, sigma)",
    "student": "dist.StudentT(5.0, {s}, sigma)",
    "laplace": "dist.Laplace({s}, sigma)",
    "uniform": "dist.Uniform({s} - 1.7 * sigma, {s} + 1.7 * sigma)",
    "von mises": "models.noise({s}, 1 / sigma**2, PERIOD)",
    "poisson": "dist.Poisson({s} * UNIT / sigma**2)",
    "weber": "dist.Normal({s}, sigma * jnp.abs({s}) / (10 * UNIT))",
    "lognormal": "dist.LogNormal(jnp.log({s}), sigma / (10 * UNIT))",
}
SHARES = (0.36, 0.08, 0.08, 0.08, 0.16, 0.1, 0.09, 0.05)

HALVES = "dist.Categorical(jnp.array([0.3, 0.7]))"
# Each has its centre near m and its spread near w.
ON_A_LINE = {
    "normal": "dist.Normal(m, w)",
    "uniform": "dist.Uniform(m - 2 * w, m + 2 * w)",
    "truncated": "dist.TruncatedNormal(m, w, low=m - w)",
    "student": "dist.StudentT(3.0, m, w)",
    "cauchy": "dist.Cauchy(m, w / 2)",
    "laplace": "dist.Laplace(m, w)",
    "mixture": f"dist.MixtureSameFamily({HALVES}, dist.Normal(m + w * jnp.array([-2, 1]), w * jnp.array([0.1, 0.6])))",
    "transformed": "dist.TransformedDistribution(dist.Beta(2.0, 3.0), AffineTransform(m - 2 * w, 5 * w))",
    "spike and slab": f"dist.MixtureGeneral({HALVES}, [dist.Delta(m), dist.Normal(m, w)], support=dist.constraints.real)",
    "point": "dist.Delta(m)",
}
POSITIVE = {
    "lognormal": "dist.LogNormal(jnp.log(m), w / m)",
    "gamma": "dist.Gamma((m / w) ** 2, m / w**2)",
    "uniform": "dist.Uniform(m / 3, m + 2 * w)",
    "truncated": "dist.TruncatedNormal(m, w, low=UNIT)",
    "point": "dist.Delta(m)",
}
ON_A_CIRCLE = {
    "von mises": "models.noise(m, 1 / w**2, PERIOD)",
    "uniform": "dist.Uniform(m - 2 * w, m + 2 * w)",
    "normal": "dist.Normal(m, w)",
    "mixture": f"dist.MixtureSameFamily({HALVES}, models.noise(m + PERIOD * jnp.array([0.4, 0]), 1 / w**2, PERIOD))",
    "point": "dist.Delta(m)",
}
WHOLE_CIRCLE = ("dist.Uniform(0.0, PERIOD)", "dist.Uniform(-PERIOD / 2, PERIOD / 2)")
FLAT = "dist.ImproperUniform(dist.constraints.real, (), ())"

HEAD = """import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import deterministic, handlers, plate, sample
from numpyro.distributions.transforms import AffineTransform
from observerzoo import models

UNIT, ORIGIN, PERIOD = {unit!r}, {origin!r}, {period!r}

"""


@dataclass
class Case:
    """A program, and all that is needed to put questions to it."""

    seed: int
    task: str
    noise: str
    unit: float
    origin: float
    period: float | None
    body: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=lambda: ["sigma"])
    infer: str = "category"
    options: dict[str, str] = field(default_factory=dict)
    """Source text of arguments of `Observer`."""
    parameters: dict[str, float] = field(default_factory=dict)
    columns: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each column's usual value, and its rare one."""
    set_sizes: tuple[int, ...] = (1,)
    question: str = "predict"

    @property
    def source(self):
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        lines = [f"def world({', '.join(self.arguments)}):", *(f"    {b}" for b in self.body), ""]
        priors = "{'sigma': dist.LogNormal(jnp.log(UNIT), 0.5)}"
        lines.append(f"model = models.Observer(world, {self.infer!r}, {priors}{options})")
        return HEAD.format(**vars(self)) + "\n".join(lines) + "\n"


def generate(seed):
    rng = np.random.default_rng([seed, 10])
    noise = str(rng.choice(list(NOISES), p=SHARES))
    task = str(rng.choice(list(TASKS), p=[share for _, share in TASKS.values()]))
    unit, period = float(10.0 ** rng.choice([-9, -3, 0, 0, 0, 2, 6])), None
    origin = unit * float(rng.choice([0, 0, 0, 50, -1e4, 1e6]))
    if noise == "von mises":
        period = float(rng.choice([180, 360, 2 * np.pi]))
        unit, origin = period / 30, period * float(rng.choice([0, 0, 0.45, 0.75]))
    elif noise in ("poisson", "weber", "lognormal"):
        origin = 10 * unit
    case = Case(seed, task, noise, unit, origin, period)
    case.parameters = {"sigma": unit * float(rng.choice([0.3, 1, 1, 2])), "lapse": 0.0}
    case.parameters["lapse"] = float(rng.choice([0, 0, 0.06]))
    TASKS[task][0](case, rng)
    if task != "hierarchy" and noise != "poisson" and rng.random() < 0.08:
        # A hidden state of the observer's, which it must marginalize too.
        case.body.insert(0, 'sigma = sigma * (1 + 1.5 * sample("drowsy", dist.Bernoulli(0.2)))')
    return case


def prior(case, rng, exclude=()):
    positive = case.noise in ("poisson", "weber", "lognormal")
    families = ON_A_CIRCLE if case.period else POSITIVE if positive else ON_A_LINE
    names = [name for name in families if name not in exclude]
    return families[rng.choice(names + [name for name in names if name == "normal"] * 2)]


def measure(case, stimulus="s"):
    return f'sample("measurement", {NOISES[case.noise].format(s=stimulus)})'


def respond_to_two(case, rng, heuristic):
    """What stands between the posterior and a choice."""
    case.question = str(rng.choice(["predict", "predict", "predict", "roc", "simulate"]))
    kind = rng.choice(["ideal", "ideal", "ideal", "heuristic", "biased", "confidence", "noisy"])
    if kind == "heuristic":
        case.options["rule"] = f"lambda measurement: {heuristic}"
    elif kind == "biased":
        case.options["rule"] = "lambda d: d - 0.7"
    elif kind == "confidence":
        case.options["confidence"], case.parameters["step_2"] = "2", 1.1
    elif kind == "noisy":
        case.options["decision_noise"], case.parameters["decision_noise"] = "True", 0.6


def respond_with_estimate(case, rng, has_density=True):
    case.question = str(rng.choice(["predict", "density", "density", "simulate"]))
    case.parameters["motor_noise"] = case.unit * float(rng.choice([0.2, 1]))
    if case.question != "density" and rng.random() < 0.4:
        case.parameters["motor_noise"] = 0.0
    if has_density and case.noise != "uniform" and rng.random() < 0.25:
        case.options["readout"] = "'map'"
    elif rng.random() < 0.15:
        case.options["rule"] = "lambda estimate, estimate_sd: estimate + 0.5 * estimate_sd"


def classes(case, rng, count=2):
    means, spreads = rng.uniform(-2.5, 2.5, count).round(1), rng.uniform(0.7, 3, count).round(1)
    if rng.random() < 0.3:
        spreads[:] = spreads[0]
    rates = rng.dirichlet([8] * count).round(2)
    rates[0] = round(1 - rates[1:].sum(), 2)
    even = count == 2 and rng.random() < 0.5
    drawn = "dist.Bernoulli(0.5)" if even else f"dist.Categorical(jnp.array({rates.tolist()}))"
    case.body += [
        f'c = sample("category", {drawn})',
        f"m = ORIGIN + UNIT * jnp.array({means.tolist()})[c]",
        f"w = UNIT * jnp.array({spreads.tolist()})[c]",
    ]
    stimulus, column = "s", rng.choice(["", "", "", "wide", "contrast"])
    if column == "wide":
        case.body.append("w = w * (1 + wide * c)")
        case.columns["wide"] = (0, 1)
    elif column == "contrast":
        stimulus, case.columns["contrast"] = "(ORIGIN + contrast * (s - ORIGIN))", (1, 0)
    case.arguments += case.columns
    case.body.append(f's = sample("stimulus", {prior(case, rng)})')
    if rng.random() < 0.07:
        case.body += ["with handlers.scale(scale=0.6):", f"    {measure(case, stimulus)}"]
    else:
        case.body.append(measure(case, stimulus))
    if count == 2:
        counted = case.noise == "poisson"
        respond_to_two(case, rng, "measurement - 9" if counted else "measurement - ORIGIN - UNIT")
    else:
        case.question = str(rng.choice(["predict", "predict", "simulate"]))


def estimation(case, rng):
    belief = prior(case, rng, exclude=("point",))
    if case.period and rng.random() < 0.35:
        belief = str(rng.choice(WHOLE_CIRCLE))
    elif case.noise in ("gaussian", "student", "laplace", "uniform") and rng.random() < 0.12:
        belief = FLAT
    case.infer, stimulus = "stimulus", "s"
    if case.noise == "gaussian" and belief != FLAT and rng.random() < 0.15:
        stimulus = "jnp.maximum(s, ORIGIN - 2 * UNIT)"
    case.body += [
        f"m, w = ORIGIN, {rng.choice([1.0, 3.0])} * UNIT",
        f's = sample("stimulus", {belief})',
        measure(case, stimulus),
    ]
    respond_with_estimate(case, rng, "Delta" not in belief)


def cues(case, rng):
    belief = prior(case, rng, exclude=("point",))
    case.infer, case.set_sizes = "source", (2,)
    case.body += [
        "m, w = ORIGIN, 3 * UNIT",
        f'source = sample("source", {belief})',
        'with plate("cues", 2):',
        '    s = deterministic("stimulus", jnp.full(2, source))',
        f"    {measure(case)}",
    ]
    respond_with_estimate(case, rng, has_density=False)


def sameness(case, rng):
    case.arguments.append("set_size")
    case.set_sizes = [(2,), (3,), (2, 4)][rng.integers(3)]
    case.body += ['c = sample("category", dist.Bernoulli(0.5))', "m, w = ORIGIN, 2 * UNIT"]
    if case.noise == "gaussian" and rng.random() < 0.6:
        case.body.append('m = sample("centre", dist.Normal(m, 10 * w))')
        own = ON_A_LINE["normal"]
    else:
        own = prior(case, rng, exclude=("point", "spike and slab", "mixture"))
    case.body += [
        'with plate("items", set_size):',
        f'    s = deterministic("stimulus", jnp.where(c, m, sample("own", {own})))',
        f"    {measure(case)}",
    ]
    respond_to_two(
        case, rng, f"{'4' if case.noise == 'poisson' else '2 * UNIT'} - jnp.ptp(measurement)"
    )


def search(case, rng):
    case.arguments.append("set_size")
    case.set_sizes = [(2,), (3,), (1, 4)][rng.integers(3)]
    target, where = "ORIGIN + 2 * UNIT", rng.choice(["present", "present", "which", "either"])
    if rng.random() < 0.3:
        target, case.columns["target"] = "target", (case.origin + 2 * case.unit, case.origin)
        case.arguments.append("target")
    count = "set_size + 1" if where == "either" else "set_size"
    case.body += [
        'c = sample("category", dist.Bernoulli(0.5))' if where == "present" else "c = 1",
        f'k = sample("location", dist.Categorical(jnp.ones({count}) / ({count})))',
        "m, w = ORIGIN - UNIT, 1.5 * UNIT",
        'with plate("items", set_size):',
    ]
    other = "m"
    if rng.random() < 0.5:
        varied = WHOLE_CIRCLE[0] if case.period else prior(case, rng, ("spike and slab", "mixture"))
        other = f'sample("distractor", {varied})'
    here = "c * (jnp.arange(set_size) == k)"
    case.body.append(f'    s = deterministic("stimulus", jnp.where({here}, {target}, {other}))')
    if case.noise in ("gaussian", "von mises") and rng.random() < 0.25:
        case.body.append(
            "    sigma = sigma * (1 + jnp.sin((s - ORIGIN) * jnp.pi / (15 * UNIT)) ** 2)"
        )
    case.body.append(f"    {measure(case)}")
    if where == "present":
        level = "12" if case.noise == "poisson" else "ORIGIN - 1.5 * UNIT"
        respond_to_two(case, rng, f"jnp.max(measurement) - {level}")
    else:
        case.infer, case.question = "location", str(rng.choice(["predict", "predict", "simulate"]))


def hierarchy(case, rng):
    """Two continuous latents, neither with a closed form. Only Step 2 is asked for."""
    case.body += [
        'c = sample("category", dist.Bernoulli(0.4))',
        "m = ORIGIN + UNIT * c",
        'w = UNIT * (1 + c) * sample("width", dist.LogNormal(0.0, 0.3))',
        f's = sample("stimulus", {prior(case, rng, ("spike and slab", "mixture"))})',
        measure(case),
    ]
    case.question = "none"


TASKS = {
    "two classes": (classes, 0.33),
    "three classes": (lambda case, rng: classes(case, rng, 3), 0.08),
    "estimation": (estimation, 0.27),
    "cues": (cues, 0.06),
    "sameness": (sameness, 0.08),
    "search": (search, 0.15),
    "hierarchy": (hierarchy, 0.03),
}
