import pytest

from tests.checking.tables import machines, understood
from uqhole.checking import answer
from uqhole.checking.choice import CandidateResult, choose
from uqhole.verdicts.findings import CHECKS


def candidate(score=0.9, detection=0.8, verdict="holds", **changes):
    verdicts = dict.fromkeys(CHECKS, "undecided") | {"size": verdict}
    facts = {"learnt": True, "detection": {"noise": detection}, "verdicts": verdicts} | changes
    return CandidateResult("a model", score, **facts)


@pytest.mark.parametrize(
    ("rival", "outcomes"),
    [
        (candidate(detection=0.7), ("chosen", "detects less")),
        (candidate(0.885, 0.9), ("detects less", "chosen")),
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
    data, candidate_results = (
        understood(machines()),
        {"a": candidate(0.95, verdict="violated"), "b": candidate()},
    )
    said = " ".join(answer.nothing_passes(data, candidate_results))
    assert "collapses as the model grows" in said and "gives up 5.0 points of accuracy" in said
    tested = {"accuracy": 0.9, "rows": 80, "flagged": {}}
    for forest, gives_up in ((0.91, False), (0.93, True)):
        said = " ".join(answer.recommendation(data, candidate_results, "b", tested, {"accuracy": forest}))
        assert ("gives up" in said) == gives_up
