"""The kinds of trained model that can be mended."""

from typing import Any

from uqhole.adapters.base import Adapter
from uqhole.adapters.estimator import TrainedEstimator
from uqhole.adapters.network import TrainedNetwork
from uqhole.config.trust import Trust
from uqhole.data.preparation import Preparation


def restored(
    state: dict[str, Any], preparation: Preparation | None, model: Any, features: Any, trust: Trust
) -> Adapter:
    """From a checkpoint, and from the ``model`` and the ``features`` that the caller gives again."""
    if state["kind"] == "network":
        return TrainedNetwork.restored(state, model, features)
    assert preparation
    return TrainedEstimator.restored(state, preparation, model, features, trust)
