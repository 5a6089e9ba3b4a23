import itertools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

from observerzoo import models
from observerzoo.models.networks import tables as networks


@pytest.mark.parametrize("seed", range(6))
def test_queries_on_random_networks_match_a_brute_force_table(seed):
    rng, names = np.random.default_rng(seed), "ABCDEFG"
    sizes, nodes = dict(zip(names, rng.integers(2, 4, 7), strict=True)), {}
    for i, name in enumerate(names):
        parents = [str(p) for p in rng.permutation(list(names[:i]))[: rng.integers(4)]]
        table = rng.dirichlet(np.ones(sizes[name]), [sizes[p] for p in parents])
        nodes[name] = {"parents": parents, "probabilities": table.tolist()}
    asked, *told = map(str, rng.permutation(list(names))[: 1 + seed % 4])
    given, expected = (
        {name: int(rng.integers(sizes[name])) for name in told},
        np.zeros(sizes[asked]),
    )
    for values in itertools.product(*map(range, sizes.values())):
        state = dict(zip(names, values, strict=True))
        if all(state[name] == value for name, value in given.items()):
            entries = (
                np.array(n["probabilities"])[(*(state[p] for p in n["parents"]), state[k])]
                for k, n in nodes.items()
            )
            expected[state[asked]] += np.prod(list(entries))
    shuffled = dict(reversed(nodes.items()))
    np.testing.assert_allclose(
        models.posterior(shuffled, asked, given), expected / expected.sum(), atol=1e-12
    )


def test_a_common_cause_screens_its_effects_off():
    def b(**given):
        return models.posterior(networks.common_cause, "B", given)[1]

    assert b(C=1) > b(C=0) + 0.2
    assert b(A=1, C=1) == pytest.approx(b(A=1, C=0)) == 0.8


def test_one_cause_explains_the_other_away():
    def a(**given):
        return models.posterior(networks.common_effect, "A", given)[1]

    assert a(B=1) == pytest.approx(0.2)
    assert a(C=1, B=1) == pytest.approx(0.2 * 0.962 / (0.2 * 0.962 + 0.8 * 0.81))
    assert a(C=1) > a(C=1, B=1) + 0.2


def test_a_chain_of_thirty_nodes_forgets_its_start_geometrically():
    computed = models.posterior(networks.markov_chain, "X1", {"X30": 1}, length=30)
    assert computed[1] == pytest.approx((1 + 0.8**29) / 2, abs=1e-12)


def signs(states):
    """The first state has p(a | state) = 0.9, and each later one less."""
    rows = [[0.9, 0.1], [0.1, 0.9]] if len(states) == 2 else [[0.9, 0.06, 0.04], [0.1, 0.3, 0.6]]
    sign = {"parents": ["cause"], "values": states, "probabilities": rows}
    return {"cause": {"values": ["a", "b"], "probabilities": [0.5, 0.5]}, "sign": sign}


@pytest.mark.parametrize(
    ("states", "spellings"),
    [
        (["True", "False"], [True, "True", "true", np.True_, 1]),
        ([True, False], [True, "true", 1]),
        (["2", "1", "0"], [2, "2", 2.0, np.int64(2), jnp.array(2)]),
        ([1, 2, 3], [1, "1", "1.0"]),
        (["01", "1", "2"], ["01"]),
        (["1", "true"], [1, "1"]),
        (["true", "1"], [True]),
        (["None", "none"], ["None", None]),
        (["a,b", "c"], ["a,b", 0, "0"]),
    ],
)
def test_a_states_name_wins_over_its_position(states, spellings):
    for value in spellings:
        assert models.posterior(signs(states), "cause", {"sign": value})[0] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("states", "value"), [(["yes", "no"], True), ([1, 2, 3], 0), (["2", "4", "many"], "1")]
)
def test_what_could_be_meant_as_a_name_is_never_a_position(states, value):
    with pytest.raises(ValueError, match=f"cannot be {value}. It is one of"):
        models.posterior(signs(states), "cause", {"sign": value})


def dice():
    first = numpyro.sample("first", dist.DiscreteUniform(1, 3))
    second = numpyro.sample("second", dist.DiscreteUniform(1, 3))
    total = numpyro.deterministic("total", first + second)
    numpyro.sample("six", dist.Bernoulli(jnp.where(total == 6, 1.0, 0.0)))
    numpyro.sample("heard", dist.Normal(total, 1.0))


def test_values_that_start_at_one_deterministic_nodes_and_continuous_evidence():
    np.testing.assert_allclose(
        models.posterior(dice, "first", {"total": 5}), [0, 0.5, 0.5], atol=1e-12
    )
    expected = np.array([1, 2, 3, 2, 1]) * stats.norm.pdf(2.5, np.arange(2, 7))
    np.testing.assert_allclose(
        models.posterior(dice, "total", {"heard": 2.5}), expected / expected.sum()
    )


@pytest.mark.parametrize(
    ("network", "node", "given", "message"),
    [
        (dice, "second", {"first": 1, "six": 1}, "impossible"),
        (dice, "second", {"total": 6, "six": 0}, "impossible"),
        (dice, "second", {"first": 0}, "cannot be 0"),
        (dice, "first", {"heard": "loud"}, "Give it a number"),
        ({"A": {"values": ["a", "a", "b"], "probabilities": [1, 0]}}, "A", {}, "2 different"),
        (dice, "heard", {}, "'heard' is not a single discrete value"),
        (dice, "frist", {}, "Did you mean 'first'"),
        (
            {"A": {"probabilities": [1, 0]}, "B": {"probabilities": [0.5, 0.5]}},
            "B",
            {"A": 1},
            "impossible",
        ),
        ({"A": {"probabilities": [0.5, 0.6]}}, "A", {}, "add up to 1"),
        ({"A": {"parents": ["A"], "probabilities": [[1, 0], [0, 1]]}}, "A", {}, "cycle"),
        (
            {"A": {"probabilities": [1, 0]}, "B": {"parents": ["A"], "probabilities": [1, 0]}},
            "A",
            {},
            "shape",
        ),
    ],
)
def test_mistakes_are_errors(network, node, given, message):
    with pytest.raises(ValueError, match=message):
        models.posterior(network, node, given)


def test_the_graph_of_search_has_the_lectures_nodes_and_arrows():
    axes = models.graph(models.VisualSearch()).axes[0]
    place = {text.get_position(): text.get_text() for text in axes.texts if text.get_text()}
    arrows = {(place[tuple(a.xyann)], place[tuple(a.xy)]) for a in axes.texts if not a.get_text()}
    assert arrows == {
        ("target_present", "local_presence"),
        ("location", "local_presence"),
        ("local_presence", "stimulus"),
        ("stimulus", "measurement"),
    }


BIF = """network "lawn" { property "made; by hand" ; }
// Probabilities follow each variable's states.
variable rain { type discrete [ 2 ] { True, False }; property position = (1, 2) ; }
variable "hose" { type discrete[3] { "off" "low" "high" }; }
variable wet { type discrete [ 2 ] { yes, no }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( "hose" "rain" ) { table 0.9 0.5  0.06 0.3  0.04 0.2 ; }
probability ( wet | hose, rain ) {
  (low, False) 0.6, 0.4; /* the rest are soaked */
  default 0.95, 0.05;
  (off, False) 0.1, 0.9;
}
"""


def test_a_network_in_bif(run):
    Path("lawn.bif").write_text(BIF)
    status, output, _ = run("query", "lawn.bif", "rain", "--given", "wet=yes")
    rain, dry = 0.2 * 0.95, 0.8 * (0.5 * 0.1 + 0.3 * 0.6 + 0.2 * 0.95)
    state, chance = output.splitlines()[1].split(",")
    assert (status, state, float(chance)) == (0, "True", pytest.approx(rain / (rain + dry)))
    for change, message in [
        (("default 0.95, 0.05;", ""), "have no row"),
        (("(low,", "(medium,"), "'wet' cannot be read"),
        (("( rain )", "( snow )"), "no discrete variable 'snow'"),
    ]:
        Path("lawn.bif").write_text(BIF.replace(*change))
        assert message in run("query", "lawn.bif", "rain")[2]
