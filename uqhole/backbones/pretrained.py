"""Published image networks, from torchvision and timm, under a fresh last layer."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.backbones.modes import dropout_on, evaluating
from uqhole.core.description import Picture
from uqhole.core.seeds import seeded
from uqhole.errors import UserError, require, suggestion

_restoring = ContextVar("restoring", default=False)


@contextmanager
def restoring(active: bool = True) -> Iterator[None]:
    """Build networks in the block without downloading weights, since a checkpoint's will replace them."""
    token = _restoring.set(active)
    try:
        yield
    finally:
        _restoring.reset(token)


def is_restoring() -> bool:
    return _restoring.get()


def resized(images: Tensor, side: int, interpolation: str) -> Tensor:
    if images.shape[-2:] == (side, side):
        return images
    there = images.cpu() if images.is_mps else images  # which cannot antialias in PyTorch 2.6
    return nn.functional.interpolate(there, (side, side), mode=interpolation, antialias=True).to(
        images.device
    )


class Published(SplitNetwork):
    """Runs a library's network up to its features, and then dropout and a linear layer.

    Args:
        shape: The shape of one image: channels, height, width.
        outputs: The number of outputs.
        name: The model's name in its library.
        pretrained: Whether to start from published weights. It then takes pixels from 0 to 1, and resizes
            and normalises them as its own training did.
        frozen: Whether the last layer alone trains. BatchNorm then keeps its statistics too.
        size: The side that images are resized to. By default a pretrained model's own, and otherwise theirs.
        normalise: False if the inputs are normalised for the pretrained model already.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        *,
        shape: tuple[int, ...],
        outputs: int,
        name: str = "resnet18",
        pretrained: bool = True,
        frozen: bool = False,
        size: int | None = None,
        normalise: bool = True,
    ) -> None:
        super().__init__()
        require(
            len(shape) == 3 and shape[0] in (1, 3),
            f"{name} needs grey or colour images, not inputs of shape {list(shape)}. Use MLP or ConvNet.",
        )
        require(size is None or size > 0, f"model.backbone.size must be positive, not {size}.")
        own = self.picture_of(name)
        self.side, self.interpolation = size or (own.side if pretrained else None), own.interpolation
        self.fine_tunes, self.takes_pixels = pretrained and not frozen, pretrained and normalise
        for statistic, plain in (("mean", 0.0), ("std", 1.0)):
            values = getattr(own, statistic) if self.takes_pixels else [plain]
            self.register_buffer(statistic, torch.tensor(values)[:, None, None])
        side, blank = self.side or shape[-1], torch.zeros(2, *shape)
        downloads = pretrained and not is_restoring()
        with _blaming_size(name, side):
            self.body = (
                deepcopy(_downloaded(self.make, name, side)) if downloads else self.make(name, side, False)
            )
        self.remove_head(pretrained)
        self.body.requires_grad_(not frozen).train(not frozen)
        before = torch.get_rng_state()
        with _blaming_size(name, side), torch.no_grad(), (evaluating if frozen else dropout_on)(self.body):
            features = self.body(self._prepared(blank))
        # Passes cannot share a body that has dropout of its own.
        self.shares_body = torch.equal(before, torch.get_rng_state())
        self.dropout, self.last = DropoutSite(), nn.Linear(features[0].numel(), outputs)
        self._checks_pixels = self.takes_pixels

    @classmethod
    def picture_for(
        cls, name: str = "resnet18", pretrained: bool = True, size: int | None = None, **_: Any
    ) -> Picture | None:
        """Return how its images must be resized and normalised under these options, if it is pretrained."""
        own = cls.picture_of(name)
        return replace(own, side=size or own.side) if pretrained else None

    @staticmethod
    def picture_of(name: str) -> Picture:
        raise NotImplementedError

    @staticmethod
    def make(name: str, side: int, pretrained: bool) -> nn.Module:
        raise NotImplementedError

    def remove_head(self, pretrained: bool) -> None:
        """Make the body end in its features."""

    def _prepared(self, x: Tensor) -> Tensor:
        x = resized(x, self.side, self.interpolation) if self.side else x
        return ((x - self.mean) / self.std).expand(-1, 3, -1, -1)

    def trunk(self, x: Tensor) -> Tensor:
        if self._checks_pixels and self.training and torch.is_grad_enabled():
            self._checks_pixels = False
            require(
                ((x < -0.5) | (x > 1.5)).float().mean() < 0.05,
                "The pretrained backbone takes pixels from 0 to 1 and normalises them, but its inputs run "
                "far past that. Divide them by 255; or, if they are normalised already, set "
                "model.backbone.normalise to false.",
            )
        return self.body(self._prepared(x)) if self.shares_body else self._prepared(x)

    def head(self, features: Tensor) -> Tensor:
        return self.last(self.dropout((features if self.shares_body else self.body(features)).flatten(1)))


@contextmanager
def _blaming_size(name: str, side: int) -> Iterator[None]:
    try:
        yield
    except (AssertionError, RuntimeError, ValueError) as error:
        reason = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(
            f"{name} fails on images of side {side} ({reason}). Set model.backbone.size."
        ) from error


@lru_cache(maxsize=1)
def _downloaded(make: Callable[[str, int, bool], nn.Module], name: str, side: int) -> nn.Module:
    """Load the pretrained network once for all members, with its own random stream, so caching is unseen."""
    try:
        with seeded("pretrained"):
            return make(name, side, True)
    except UserError:
        raise
    except Exception as error:  # each download client has its own
        raise UserError(
            f"The weights of {name} cannot be loaded: {str(error).strip().splitlines()[0]}. Download them on "
            "a machine that is online, or set model.backbone.pretrained to false."
        ) from error


class Torchvision(Published):
    """Loads one of torchvision's classifiers. A name such as ``resnet50.IMAGENET1K_V1`` picks its weights."""

    @staticmethod
    def picture_of(name: str) -> Picture:
        own = _weights(name).transforms()
        return Picture(own.crop_size[0], own.interpolation.value, tuple(own.mean), tuple(own.std))

    @staticmethod
    def make(name: str, side: int, pretrained: bool) -> nn.Module:
        from torchvision import models  # slow to import, and a served model may need none of it

        options = {"image_size": side} if name.startswith("vit_") else {}
        if pretrained and options:
            own = Torchvision.picture_of(name).side
            require(side == own, f"The pretrained {name} takes only its own size, {own}. Remove the size.")
        with warnings.catch_warnings(action="ignore"):  # of how GoogLeNet is initialised
            return models.get_model(
                name.partition(".")[0], weights=_weights(name) if pretrained else None, **options
            )

    def remove_head(self, pretrained: bool) -> None:
        body: Any = self.body
        if hasattr(body, "aux_logits"):  # GoogLeNet and Inception
            body.aux_logits, body.transform_input = False, pretrained
            body.aux1 = body.aux2 = body.AuxLogits = None
        layers = [name for name, layer in body.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        parent, _, last = layers[-1].rpartition(".")
        setattr(body.get_submodule(parent), last, nn.Identity())


def _weights(name: str) -> Any:
    from torchvision import models

    model, _, tag = name.partition(".")
    known = models.list_models(module=models)
    require(model in known, f"torchvision has no classifier called {model!r}.{suggestion(model, known)}")
    weights = models.get_model_weights(model).__members__
    require(
        (tag or "DEFAULT").upper() in weights, f"{model} has the weights {', '.join(weights)}, not {tag!r}."
    )
    return weights[(tag or "DEFAULT").upper()]


class Timm(Published):
    """Loads a timm model: ``timm/resnet18.a1_in1k``, ``hf-hub:OWNER/MODEL`` or ``local-dir:FOLDER``."""

    @staticmethod
    def picture_of(name: str) -> Picture:
        return picture_in(_timm_config(name))

    @staticmethod
    def make(name: str, side: int, pretrained: bool) -> nn.Module:
        own = _timm_config(name)
        options = {"img_size": side} if own.get("fixed_input_size") and side != own["input_size"][-1] else {}
        return import_timm().create_model(name.removeprefix("timm/"), pretrained, num_classes=0, **options)


def _timm_config(name: str) -> dict[str, Any]:
    timm, name = import_timm(), name.removeprefix("timm/")
    try:
        source, place = timm.models.parse_model_name(name) if ":" in name else (None, name)
        if source:
            hub = timm.models._hub  # timm exports only the first of these
            read = hub.load_model_config_from_hf if source == "hf-hub" else hub.load_model_config_from_path
            return timm.models.PretrainedCfg().to_dict() | read(place)[0]
        own = timm.models.get_pretrained_cfg(name)
    except Exception as error:  # a tag that the model lacks, or whatever the download client raises
        raise UserError(
            f"timm has no {name!r}: {(str(error).strip() or repr(error)).splitlines()[0]}"
        ) from error
    if own is None:
        raise UserError(f"timm has no model called {name!r}.{suggestion(name, timm.list_models())}")
    return own.to_dict()


def picture_in(config: dict[str, Any]) -> Picture:
    """Read the resizing and the normalisation from a timm model's ``pretrained_cfg``."""
    interpolation = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
    return Picture(config["input_size"][-1], interpolation, tuple(config["mean"]), tuple(config["std"]))


def import_timm() -> Any:
    try:
        import timm
    except ImportError:
        raise UserError("This needs timm. In uqhole's folder, run: pip install '.[timm]'") from None
    return timm
