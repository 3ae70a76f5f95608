"""The LightningCLI that checks settings, fills in defaults and builds the classes."""

import re
import warnings
from argparse import ArgumentError
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from uqhole.data.module import DataModule
from uqhole.errors import UserError, require
from uqhole.experiment.plugins import CLASS_OPTIONS, import_class, options_of
from uqhole.experiment.settings import DEFAULTS, Settings, check_names, merge, nest
from uqhole.methods.base import Method

Config = dict[str, Any]
"""A nested config in plain values, with every default filled in."""

DEFAULT_EPOCHS = 100
_TOP_LEVEL = [
    "seed_everything",
    "trainer",
    "model",
    "data",
    "out",
    "overwrite",
    "ckpt_path",
    "weights",
    "checkpoint_seconds",
    "save_samples",
    "temperature_scaling",
    "conformal_coverage",
]
_DEFAULT_CLASSES = {"backbone": "uqhole.MLP", "optimizer": "torch.optim.Adam"}
_FROM_THE_RUN = ("shape", "outputs", "params", "optimizer")


class ExperimentCLI(LightningCLI):
    """Parses and builds on request, so that one parser serves many runs."""

    def __init__(self) -> None:
        super().__init__(
            Method,
            DataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            trainer_defaults={
                "devices": 1,
                "check_val_every_n_epoch": None,
                "num_sanity_val_steps": 0,
                "enable_model_summary": False,
            },
            seed_everything_default=0,
            parser_kwargs={"prog": "uqhole {fit,validate,test,predict}", "exit_on_error": False},
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add = parser.add_argument
        add("--seed_everything", type=int, default=0, help="Draws the subset, the weights and the batches.")
        add("--out", type=str | None, help="The result folder. By default a fresh one under logs/.")
        add("--overwrite", type=bool, default=False, help="Replace the results already in --out.")
        add("--ckpt_path", type=str | None, help="A checkpoint to resume, or to evaluate.")
        add(
            "--weights",
            type=list[str] | str | None,
            help="Your backbone's state_dict; several make an ensemble.",
        )
        add("--checkpoint_seconds", type=float, default=30.0, help="The time between checkpoints.")
        add("--save_samples", type=bool, default=False, help="Store every sampled output in samples.npz.")
        add("--temperature_scaling", type=bool, default=False, help="Fit a temperature on validation data.")
        add(
            "--conformal_coverage",
            type=float | None,
            help="Give conformal sets or intervals with this coverage, such as 0.9.",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = Namespace(seed_everything=False)

    def instantiate_classes(self) -> None:
        """Left to ``instantiate``."""

    def resolve(self, settings: Settings, flags: Sequence[str] = ()) -> Config:
        settings = _with_default_classes(merge(DEFAULTS, settings))
        _check_names(settings)
        try:
            parsed = self.parser.parse_object(deepcopy(nest(settings)))  # it changes lists in place
            if flags:
                parsed = self.parser.parse_args(list(flags), namespace=parsed)
            config = yaml.safe_load(self.parser.dump(parsed, skip_unset=False, skip_validation=True))
        except ArgumentError as error:
            raise UserError(_plain_message(str(error), settings)) from error
        trainer = config["trainer"]
        if trainer["max_epochs"] is None and trainer["max_steps"] == -1:
            trainer["max_epochs"] = DEFAULT_EPOCHS
        return config

    def instantiate(self, config: Config) -> tuple[Method, DataModule, dict[str, Any]]:
        """The method, the data, and the Trainer's arguments."""
        try:
            built = self.parser.instantiate(self.parser.parse_object(deepcopy(config)))
        except (ArgumentError, ValueError, TypeError) as error:
            raise UserError(_plain_message(str(error), {})) from error
        if built.data.seed is None:
            built.data.seed = config["seed_everything"]
        return built.model, built.data, dict(vars(built.trainer))


@cache
def parser() -> ExperimentCLI:
    with warnings.catch_warnings(action="ignore"):
        return ExperimentCLI()


def _with_default_classes(settings: Settings) -> Settings:
    """Not in the signature, from where jsonargparse would hand their defaults to the chosen class."""
    own = options_of(import_class(settings["model"]))
    unset = [name for name in _DEFAULT_CLASSES if own.get(name, ...) is None]
    return settings | {
        f"model.{name}": settings.get(f"model.{name}") or _DEFAULT_CLASSES[name] for name in unset
    }


def _check_names(settings: Settings) -> None:
    check_names(settings, "", _TOP_LEVEL, "uqhole")
    check_names(settings, "trainer", list(options_of(Trainer)), "The Trainer")
    for option in CLASS_OPTIONS:
        if path := settings.get(option):
            names = list(options_of(import_class(path)))
            settable = (
                names
                if option in (*DEFAULTS, "data.source")
                else [name for name in names if name not in _FROM_THE_RUN]
            )
            check_names(settings, option, settable, path.rpartition(".")[2])
    for option, base in (("model", Method), ("data", DataModule)):
        found = import_class(settings[option])
        require(
            isinstance(found, type) and issubclass(found, base),
            f"{option} must be a subclass of uqhole.{base.__name__}, and {settings[option]} is not.",
        )


def _plain_message(text: str, settings: Settings) -> str:
    """jsonargparse's report on every member of each union type, cut down to the option and the reason."""
    option = ".".join(re.findall(r'Parser key "([^"]+)"', text))
    wanted = re.findall(r"Expected an? (?:<class '(?:[\w.]+\.)?(\w+)'>|typing\.Literal\[(.*?)\])", text)
    kinds = dict.fromkeys(name or choices for name, choices in wanted if name != "NoneType")
    noise = (
        r"Parser key|Union subtypes|Subtypes:|Errors:|Given value|NoneType|given class_path|Expected a path"
    )
    lines = [line.strip(" -") for line in text.splitlines() if line.strip() and not re.search(noise, line)]
    reason = re.sub(r"^Type .* callable class: |\.? Got value: .*", "", lines[-1] if lines else text)
    if kinds:
        reason = "expected " + " or ".join(kinds).replace("Sequence", "list")
    given = f" = {settings[option]!r}" if option in settings else ""
    return f"{option or 'The config'}{given} is not valid: {reason.rstrip('.')}."
