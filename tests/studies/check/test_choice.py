import pytest

from tests.studies.check.tables import machines, summarised
from uqhole.metrics.verdicts.findings import CHECKS
from uqhole.studies.check import answer
from uqhole.studies.check.choice import CandidateResult, choose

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
        (candidate(0.95, verdict="violated"), ("less accurate", "violates a verdict")),
        (candidate(0.95, verdict="violated", score_error=0.06), ("chosen", "violates a verdict")),
        (candidate(0.95, learnt=False), ("chosen", "learnt nothing")),
        (CandidateResult("a model", failure="it diverged"), ("chosen", "failed")),
    ],
)
def test_the_rule(rival, outcomes):
    assert tuple(choose({"a": candidate(), "b": rival}, "accuracy").values()) == outcomes


def test_the_answer_says_what_is_given_up():
    data, results = (
        summarised(machines()),
        {"a": candidate(0.95, verdict="violated"), "b": candidate()},
    )
    said = " ".join(answer.nothing_passes(data, results))
    assert "collapses as the model grows" in said and "gives up 5.0 points of accuracy" in said
    tested = {"accuracy": 0.9, "rows": 80, "flagged": {}}
    for boosting, gives_up in ((0.91, False), (0.93, True)):
        said = answer.recommendation(data, results, "b", tested, {"accuracy": boosting})["Score"][0]
        assert ("gives up" in said) == gives_up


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
