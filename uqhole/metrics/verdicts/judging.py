"""From claims about a grid, each with its interval, to one verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from uqhole.metrics.verdicts.intervals import Estimate


@dataclass(frozen=True)
class Claim:
    """That an estimate lies under a ``limit``. ``shown`` turns either into the figure that is reported.

    One that does not ``support`` can violate, but counts for no "holds". One that cannot ``violate`` only
    stands in the way of it.
    """

    where: dict[str, Any]
    name: str
    estimate: Estimate
    limit: float
    shown: Callable[[float], float]
    supports: bool = True
    violates: bool = True

    @property
    def excess(self) -> float:
        return self.estimate.mean - self.limit

    def described(self, jointly: bool) -> dict[str, Any]:
        mean, margin = self.estimate.mean, self.estimate.joint_margin if jointly else self.estimate.margin
        interval = sorted(self.shown(mean + side * margin) for side in (-1, 1)) if margin else None
        return self.where | {self.name: self.shown(mean), "interval": interval}


@dataclass
class Check:
    verdict: Literal["holds", "violated", "undecided"] = "undecided"
    offending: list[dict[str, Any]] = field(default_factory=list)
    """The claims that are at fault, worst first."""
    deciding: dict[str, Any] | None = None
    """The claim that decides the verdict, or keeps it open, with its ``figure`` and ``limit``."""
    obstacle: Literal["noise", "not_learnt", "collapsed", "slight", "no_room", "too_near"] | None = None
    wrong_side: bool = False
    """Whether any figure lies beyond its limit, clearly or not."""


def _deciding(claim: Claim, jointly: bool) -> dict[str, Any]:
    found = claim.described(jointly)
    return found | {"figure": found[claim.name], "limit": claim.shown(claim.limit)}


def judge(claims: Sequence[Claim], test_size: float = math.nan) -> Check:
    """Violated if any claim clearly fails, after correcting for their number; holds if all clearly pass."""
    if not claims:
        return Check()
    failing = [c for c in claims if c.violates and c.excess > c.estimate.joint_margin]
    if failing := sorted(failing, key=lambda claim: -claim.excess):
        return Check("violated", [claim.described(True) for claim in failing], _deciding(failing[0], True))
    supporting = [claim for claim in claims if claim.supports]
    worst = max(supporting or claims, key=lambda claim: claim.excess + claim.estimate.margin)
    if not supporting:
        return Check(deciding=_deciding(worst, False), obstacle="not_learnt")
    if worst.excess + worst.estimate.margin < 0:  # every claim passes, which needs no correction
        return Check("holds", deciding=_deciding(worst, False))

    # One claim beyond its limit would settle it. Otherwise all must pass, and the nearest is the hardest.
    unsettled = [claim for claim in supporting if claim.excess + claim.estimate.margin >= 0]
    worst = max(unsettled, key=lambda claim: (claim.excess > 0 and claim.violates, claim.excess))
    jointly = worst.excess > 0 and worst.violates
    if worst.excess > 0 and not worst.violates:
        return Check(deciding=_deciding(worst, False), obstacle="slight")
    seeds, growth = worst.estimate.needs(abs(worst.excess), jointly) or (None, None)
    needs = {
        "seeds": seeds if seeds and seeds > worst.estimate.seeds else None,
        "test_growth": growth if growth and growth > 1 else None,
        "test_rows": math.ceil(growth * test_size) if growth and growth > 1 and test_size > 0 else None,
    }
    return Check(deciding=_deciding(worst, jointly) | {"needs": needs}, obstacle="noise")
