import json

import numpy as np
import pytest

from tests.helpers import REPOSITORY
from uqhole.studies.bo.problems.choice import read_problems
from uqhole.studies.bo.problems.functions import MULTIMODAL
from uqhole.studies.bo.problems.sigopt import FUNCTIONS

REFERENCE = REPOSITORY.parent / "shared/reference/sigopt_values.jsonl"


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs values computed with sigopt/evalset")
def test_every_function_has_sigopts_bounds_and_values():
    cases = [json.loads(line) for line in REFERENCE.read_text().splitlines()]
    ours = {(name, dim) for name, function in FUNCTIONS.items() for dim in function.dims}
    assert {(case["name"], case["dim"]) for case in cases} == ours
    for case in cases:
        (problem,) = read_problems({"name": case["name"], "dim": case["dim"]})
        assert problem.bounds.tolist() == case["bounds"], problem.label
        found = problem.evaluate(np.array(case["points"]))
        np.testing.assert_allclose(found, case["values"], rtol=1e-9, err_msg=problem.label)


@pytest.mark.parametrize(
    ("name", "point", "least"),
    [
        ("Ackley", [0, 0, 0], 0),
        ("Csendes", [0, 0], 0),
        ("HimmelBlau", [3, 2], 0),
        ("Leon", [1, 1], 0),
        ("Schwefel36", [12, 12], -3456),
        ("Branin", [np.pi, 2.275], 0.397887),
    ],
)
def test_known_minima(name, point, least):
    (problem,) = read_problems({"name": name, "dim": len(point)})
    assert problem.evaluate(np.array([point], dtype=float)) == pytest.approx([least], abs=1e-6)
    assert problem.sample(2000, np.random.default_rng(0))[1].min() > least


@pytest.mark.parametrize("name", MULTIMODAL)
def test_botorchs_functions_work_in_each_listed_dimension(name):
    for problem in read_problems({"name": name, "dim": list(MULTIMODAL[name])}):
        x, values = problem.sample(5, np.random.default_rng(0))
        assert x.shape == (5, problem.dim) and np.isfinite(values).all() and values.shape == (5,)


def test_the_pool_is_standardised_and_its_noise_is_a_tenth_of_the_spread():
    pool, test = read_problems("MegaDomain02")[0].draw(5000, 300, 0.1, np.random.default_rng(0))
    assert pool.x.std(0).tolist() == pytest.approx([1] * 3, abs=1e-3)
    assert (pool.y.mean().item(), pool.y.std().item()) == pytest.approx((0, 1), abs=1e-3)
    assert (pool.y - pool.true).std() / pool.true.std() == pytest.approx(0.1, rel=0.05)
    assert len(test.y) == 300
