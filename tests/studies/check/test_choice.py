import pandas as pd
import pytest

from tests.studies.check.tables import machines, summarised
from uqhole.metrics.verdicts.findings import CHECKS
from uqhole.studies.check import answer
from uqhole.studies.check.choice import CandidateResult, add_detection, choose, set_verdicts

ALL_HOLD = dict.fromkeys(CHECKS, "holds")


def candidate(score=0.9, detection=0.8, verdict="holds", **changes):
    verdicts = dict.fromkeys(CHECKS, "undecided") | {"size": verdict}
    facts = {"learnt": True, "detection": {"noise": detection}, "verdicts": verdicts} | changes
    return CandidateResult("a model", score, **facts)


@pytest.mark.parametrize(
    ("rival", "outcomes"),
    [
        (candidate(detection=0.7), ("chosen", "has less merit")),
        (candidate(0.885, 0.9), ("has less merit", "chosen")),
        (candidate(detection=0.79, verdicts=ALL_HOLD), ("has less merit", "chosen")),
        (candidate(0.93, verdict="violated"), ("chosen", "violates a verdict")),
        (candidate(0.87, 0.99), ("chosen", "less accurate")),
        (candidate(detection=0.99, verdict="violated"), ("chosen", "violates a verdict")),
        (candidate(detection=0.99, verdict="undecided"), ("chosen", "unproven")),
        (candidate(detection=0.99, collapsed=True), ("chosen", "unproven")),
        (candidate(0.95, verdict="violated"), ("less accurate", "chosen")),
        (candidate(0.95, verdict="undecided"), ("less accurate", "chosen")),
        (candidate(0.95, is_storable=False), ("chosen", "cannot be stored")),
        (candidate(0.95, verdict="violated", score_error=0.06), ("chosen", "violates a verdict")),
        (candidate(0.95, learnt=False), ("chosen", "learnt nothing")),
        (CandidateResult("a model", failure="it diverged"), ("chosen", "failed")),
    ],
)
def test_the_rule(rival, outcomes):
    assert tuple(choose({"a": candidate(), "b": rival}, "accuracy").values()) == outcomes


@pytest.mark.parametrize(
    ("rival", "outcomes"),
    [
        (candidate(detection=0.9, verdict="violated"), ("has less merit", "chosen")),
        (candidate(0.8, 0.99, verdict="violated"), ("chosen", "less accurate")),
        (candidate(0.95, is_storable=False), ("chosen", "cannot be stored")),
        (candidate(detection=0.9, cannot_win=True), ("chosen", "could not win, so was not tested further")),
    ],
)
def test_where_none_is_sound_the_best_is_chosen_all_the_same(rival, outcomes):
    assert tuple(choose({"a": candidate(verdict="violated"), "b": rival}, "accuracy").values()) == outcomes


def test_nothing_is_chosen_if_all_that_learnt_cannot_be_stored():
    results = {"a": candidate(is_storable=False), "b": candidate(0.6, learnt=False)}
    assert choose(results, "accuracy", ["a"]) == {"a": "cannot be stored", "b": "learnt nothing"}
    assert "can be stored" in answer.no_model(summarised(machines()), results)["Model"][0]


def test_the_choice_weighs_novelty_and_the_tests_judge_epistemic():
    results = {"a": candidate(), "b": candidate()}
    for result, epistemic, novelty in zip(results.values(), (0.9, 0.4), (0.7, 0.95), strict=True):
        runs = pd.DataFrame({"ood/noise/auroc": [epistemic], "ood/noise/auroc_novelty": [novelty]})
        add_detection(result, runs)
        entry = {"collapsed": [], "overconfidence": 1, "deciding": ALL_HOLD, "wrong_side": []}
        set_verdicts(result, result.verdicts | entry)
    assert [result.wrong_side for result in results.values()] == [[], ["ood"]]
    assert choose(results, "accuracy")["b"] == "chosen"


def answered(results, chosen, boosting=0.9):
    tested = {"accuracy": 0.9, "auroc": 0.95, "recall": 0.8, "rows": 80, "coverage": 0.96}
    tested |= {
        "flagged": {"the test examples": 0.05},
        "nearest_in_trials": {},
        "refit": None,
        "deferral": None,
    }
    yardstick = {"accuracy": boosting, "auroc": 0.93, "recall": 0.7}
    points = answer.recommendation(summarised(machines()), results, results[chosen], tested, yardstick, 0.975)
    return {heading: " ".join(sentences) for heading, sentences in points.items()}


def test_the_answer_names_the_test_that_the_chosen_model_fails():
    points = answered({"a": candidate(0.8), "b": candidate(verdict="violated")}, "b")
    assert points["Model"].startswith("On table, use a model.") and "fails the 'size' test" in points["Model"]
    assert points["Verdict"].startswith("This model's epistemic uncertainty cannot be trusted: it collapses")
    assert "undecided whether to trust a model's" in points["Verdict"]


def test_the_answer_says_what_is_aimed_at_and_what_is_given_up():
    results = {"a": candidate(0.93, verdict="violated"), "b": candidate()}
    points = answered(results, "b", boosting=0.91)
    assert "better by 3.0 points of accuracy, but it fails the 'size' test" in points["Model"]
    assert (
        "AUROC is 0.95 against 0.93, and its recall of the class 'faulty' is 80% against 70%"
        in points["Score"]
    )
    assert "coverage of 97.5%, and hold the true one for 96%" in points["Score"]
    assert "gives up" not in points["Score"] and "gives up" in answered(results, "b", boosting=0.93)["Score"]


@pytest.mark.parametrize(
    ("changes", "trust"),
    [
        ({}, "trusted"),
        ({"verdicts": ALL_HOLD | {"size": "undecided"}}, "trusted"),
        ({"verdicts": ALL_HOLD | {"promise": "undecided"}}, "undecided"),
        ({"verdicts": ALL_HOLD | {"ood": "undecided"}}, "undecided"),
        ({"wrong_side": ["data"]}, "undecided"),
        ({"verdicts": ALL_HOLD | {"errors": "violated"}}, "not trusted"),
        ({"collapsed": True}, "not trusted"),
    ],
)
def test_trust_needs_evidence(changes, trust):
    assert candidate(**{"verdicts": ALL_HOLD} | changes).trust == trust


def test_the_users_model_is_kept_if_it_is_trusted_and_else_mended():
    others = {"mended": candidate(0.8), "ours": candidate(0.95, verdicts=ALL_HOLD)}
    for own, chosen in (
        (candidate(0.8, verdicts=ALL_HOLD), "own"),
        (candidate(0.8, verdict="violated"), "mended"),
    ):
        assert choose({"own": own} | others, "accuracy", ["own", "mended"])[chosen] == "chosen"
