"""The kinds of trained model that can be mended."""

from typing import Any

from torch import nn

from uqhole.adapters.base import Adapter, require_given
from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.huggingface import HuggingFaceAdapter, PipelineAdapter, is_instance, pretrained_in
from uqhole.adapters.network import NetworkAdapter
from uqhole.config.trust import Trust
from uqhole.data.preparation import Preparation
from uqhole.errors import require


def network_adapter(trained: Any, features: Any) -> NetworkAdapter | None:
    """Return the adapter for a torch module or a Hugging Face pipeline, and None for any other model."""
    if is_instance(trained, "Pipeline"):
        return PipelineAdapter(trained, features)
    if not isinstance(trained, nn.Module):
        return None
    return (NetworkAdapter if pretrained_in(trained) is None else HuggingFaceAdapter)(trained, features)


def restored(
    state: dict[str, Any], preparation: Preparation | None, model: Any, features: Any, trust: Trust
) -> Adapter:
    """Make an adapter from a checkpoint, and from the ``model`` and ``features`` that the caller gives."""
    if state["kind"] == "network":
        require_given(model, state["name"])
        adapter = network_adapter(model, features)
        require(
            adapter, f"`trained` is a {type(model).__name__}, and a {state['name']} was mended. Give that."
        )
        assert adapter
        adapter.restore(state)
        return adapter
    assert preparation
    return EstimatorAdapter.restored(state, preparation, model, features, trust)
