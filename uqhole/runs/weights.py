"""Starting a method's networks from a user's own ``state_dict`` files."""

from pathlib import Path

from torch import Tensor, nn

from uqhole.data.module import DataModule
from uqhole.errors import UserError, notify, require
from uqhole.methods.base.predictor import Predictor
from uqhole.storage.checkpoints import load_whole


def _read_state(path: Path) -> dict[str, Tensor]:
    require(path.is_file(), f"There are no weights at {path}. Check the path.")
    advice = "Save it with torch.save(model.state_dict(), path)."
    try:
        with path.open("rb") as file:
            state = load_whole(file)
    except Exception as error:  # damaged bytes raise errors of many types
        raise UserError(f"{path} is corrupt, or holds objects that could run code. {advice}") from error
    if isinstance(state, dict):
        state = state.get("state_dict", state.get("model_state_dict", state))
    require(
        isinstance(state, dict) and state and all(isinstance(values, Tensor) for values in state.values()),
        f"{path} is not a state_dict. {advice}",
    )
    return state


def _load(network: nn.Module, path: Path) -> None:
    state = _read_state(path)
    for wrapper in ("module.", "_orig_mod.", "model."):  # DDP's, torch.compile's, a LightningModule's
        if state.keys() != network.state_dict().keys() and all(key.startswith(wrapper) for key in state):
            state = {key.removeprefix(wrapper): values for key, values in state.items()}
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} do not fit {type(network).__name__} "
            f"({str(error).splitlines()[1].strip()[:200]}). "
            "Set model.backbone to the network that they came from."
        ) from error


def start_from_weights(method: Predictor, data: DataModule, paths: list[str], trains: bool) -> None:
    """Make network k of the method start from file k."""
    name, can = type(method).__name__, method.capabilities
    require(
        len(paths) == 1 or hasattr(method, "members"),
        f"{name} has one network, but --weights names {len(paths)} files. Use --model DeepEnsemble.",
    )
    require(can.weights != "refused", f"{name} takes no --weights. Use DeepEnsemble.")
    if not trains:
        require(
            can.weights in ("enough", "kept"),
            f"{name} must learn more than the weights hold. Use fit.",
        )
        require(
            data.classes or method.noise == "per_input" or can.finds_noise or len(data.training.val),
            "A backbone's weights hold no noise level, and there is no validation data to find one. Give "
            "data.val.",
        )
        if not (data.val or data.source):
            notify(
                "The weights may have been trained on the rows of data.dataset that validate or test here. "
                "Give rows that they never saw as data.val and data.test."
            )
    method.start_from(lambda network, index: _load(network, Path(paths[min(index, len(paths) - 1)])))
