"""What a method declares about itself, so that no other code need know its class."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """A method's class attribute ``capabilities``. Subclasses inherit all but ``plain_loss``.

    Args:
        regresses: False for a method that only classifies.
        several_targets: False for a method that takes only one target.
        takes_steps: Whether it learns by gradient steps, and so has a loss, an optimiser and epochs.
            A ``FittedMethod`` never does.
        takes_trees: Whether an input may be a dictionary or a tuple of tensors.
        segments: Whether its network may have an output for each pixel.
        weights: What a user's ``--weights`` are to it: ``refused``; a ``start`` for training; ``enough``
            to predict, and a start for ``fit``; or ``kept`` as they are, under a posterior.
        finds_noise: Whether it sets a regression's noise level without training.
        exports: Whether ``sample`` is PyTorch throughout, as ``torch.export`` needs.
        mends: Whether it can hold a trained model, as ``mended``, and add to it with no training.
        plain_loss: Whether the loss is known to hand its inputs, unchanged, to its networks and nowhere else.
            Training in the span needs that. It holds only for the class that declares it.
    """

    regresses: bool = True
    several_targets: bool = True
    takes_steps: bool = True
    takes_trees: bool = True
    segments: bool = True
    weights: Literal["refused", "start", "enough", "kept"] = "enough"
    finds_noise: bool = False
    exports: bool = True
    mends: bool = False
    plain_loss: bool = False
