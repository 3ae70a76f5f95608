"""Checks settings, fills in their defaults, and builds the classes that they name."""

import re
import warnings
from argparse import SUPPRESS, ArgumentError
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cache
from typing import Any

import yaml
from jsonargparse import ActionConfigFile
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from uqhole.config.naming import from_plain, is_estimator
from uqhole.config.plugins import CLASS_OPTIONS, full_path, import_class, options_of
from uqhole.config.resolved import Config, Section
from uqhole.config.settings import DEFAULTS, Settings, check_names, merge, nest
from uqhole.config.yaml_text import parse_yaml
from uqhole.errors import UserError, require
from uqhole.storage.estimators import is_packed

DEFAULT_EPOCHS = 100
_BASES = {"model": "uqhole.Predictor", "data": "uqhole.DataModule"}
_TRAINER_DEFAULTS = {
    "devices": 1,
    "check_val_every_n_epoch": None,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_DEFAULT_CLASSES = {"backbone": "uqhole.MLP", "optimizer": "torch.optim.Adam"}
_SECTIONS = ("trainer", "model", "data")
MOST_REMEMBERED = 5000
_remembered: dict[str, dict[str, Any]] = {}
_FROM_THE_RUN = ("shape", "outputs", "params", "optimizer")
_Names, _Tolerance, _Share = list[str] | str | None, float | list[float | str] | str | None, float | None
_RUN_OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "seed_everything": (int, 0, "Draws the subset, the weights and the batches."),
    "out": (str | None, None, "The result folder. By default a fresh one under logs/."),
    "overwrite": (bool, False, "Replace the results already in --out."),
    "ckpt_path": (str | None, None, "A checkpoint to resume, or to evaluate."),
    "weights": (_Names, None, "Your backbone's state_dict; several make an ensemble."),
    "trust": (_Names, None, "Your modules or classes that --ckpt_path may import."),
    "checkpoint_seconds": (float, 30.0, "The time between checkpoints."),
    "save_samples": (bool, False, "Store every sampled output in samples.npz."),
    "test_best": (bool, False, "Test and keep the best validated weights, not the last."),
    "temperature_scaling": (bool, False, "Fit a temperature on validation data."),
    "conformal_coverage": (_Share, None, "Give conformal sets or intervals with this coverage, such as 0.9."),
    "max_error": (_Share, None, "Add `defer`, so that at most this share of the other answers is wrong."),
    "error_tolerance": (_Tolerance, None, "How far off a quantity may be: an amount, or a percentage."),
    "conformal_per_class": (bool, False, "Give the conformal coverage even to a class with few rows."),
}


@cache
def _section_parser(section: str) -> LightningArgumentParser:
    parser = LightningArgumentParser(exit_on_error=False)
    _add_section(parser, section)
    return parser


def _add_section(parser: LightningArgumentParser, section: str) -> None:
    """Add a section's options, or for no section those of the run itself."""
    with warnings.catch_warnings(action="ignore"):
        if not section:
            for name, (kind, default, about) in _RUN_OPTIONS.items():
                parser.add_argument(f"--{name}", type=kind, default=default, help=about)
        elif section == "trainer":
            parser.add_lightning_class_args(Trainer, section)
            parser.set_defaults({f"trainer.{name}": value for name, value in _TRAINER_DEFAULTS.items()})
        else:
            parser.add_lightning_class_args(import_class(_BASES[section]), section, subclass_mode=True)


@cache
def _parser() -> LightningArgumentParser:
    parser = LightningArgumentParser(
        prog="uqhole {fit,validate,test,predict}", usage=SUPPRESS, exit_on_error=False
    )
    parser.add_argument(
        "-c", "--config", action=ActionConfigFile, help="A YAML file of options. Later ones win."
    )
    for section in ("", *_SECTIONS):
        _add_section(parser, section)
    return parser


def help_text() -> str:
    return _parser().format_help()


def parse(settings: Settings, flags: Sequence[str] = ()) -> Config:
    """Check and complete settings. ``flags`` are in jsonargparse's syntax, as ``--trainer.callbacks+`` is."""
    settings = _with_default_classes(merge(DEFAULTS, settings))
    _check_names(settings)
    target = settings.get("data.target")
    if isinstance(target, str) and re.fullmatch(r"\[.*\]", target):  # a flag's list
        settings["data.target"] = list(map(str, parse_yaml(target, "data.target")))
    content = deepcopy(nest(settings))  # the parser changes lists in place
    untyped = _take_untyped(content["model"] if isinstance(content["model"], dict) else {})
    try:
        if flags:
            parser = _parser()
            content = _dumped(parser, parser.parse_args(list(flags), namespace=parser.parse_object(content)))
        else:
            parts = {section: {section: content.pop(section, {})} for section in _SECTIONS}
            parsed = [_parsed(part, given) for part, given in ({"": content} | parts).items()]
            content = {name: value for part in parsed for name, value in part.items()}
    except ArgumentError as error:
        raise UserError(_plain_message(str(error), settings)) from error
    content["model"].get("init_args", {}).update(_typed_by_yaml(untyped))
    trainer, weights = content["trainer"], content["weights"]
    if trainer["max_epochs"] is None and trainer["max_steps"] == -1:
        trainer["max_epochs"] = DEFAULT_EPOCHS
    return Config(**content | {"weights": [weights] if isinstance(weights, str) else weights})  # type: ignore[arg-type]


def _dumped(parser: LightningArgumentParser, parsed: Any) -> dict[str, Any]:
    return yaml.safe_load(parser.dump(parsed, skip_unset=False, skip_validation=True))


def _is_lasting(value: Any) -> bool:
    """Say whether a value is plain, and names no class or file of the user's, which might change."""
    if isinstance(value, dict):
        return str(value.get("class_path", "uqhole.")).startswith(("uqhole.", "torch.")) and all(
            _is_lasting(item) for key, item in value.items() if key not in ("class_path", "dataset", "out")
        )
    if isinstance(value, list):
        return all(map(_is_lasting, value))
    return type(value) in (bool, int, float, type(None)) or bool(
        isinstance(value, str) and re.fullmatch(r"[\w-]*|(uqhole|torch)\.[\w.]+", value)
    )


def _parsed(section: str, content: dict[str, Any]) -> dict[str, Any]:
    """Fill in a section's defaults, and remember the result, since parsing outlasts a small fit."""
    key = repr((section, content))
    if key in _remembered:
        return deepcopy(_remembered[key])
    parser, lasts = _section_parser(section), _is_lasting(content)
    found = _dumped(parser, parser.parse_object(content))
    if lasts and len(_remembered) < MOST_REMEMBERED:
        _remembered[key] = deepcopy(found)
    return found


def instantiate(section: str, content: Section) -> Any:
    """Build the method, the data, or the Trainer's arguments from a resolved section."""
    parser, content = _section_parser(section), deepcopy(content)
    # A resolved section that holds no class needs no parser.
    if section == "trainer" and content.keys() >= _TRAINER_DEFAULTS.keys() and _is_flat(content):
        return content
    if content.get("class_path") == _BASES["data"] and _is_flat(arguments := content.get("init_args", {})):
        return import_class(_BASES["data"])(**arguments)
    untyped = from_plain(_take_untyped(content)) if section == "model" else {}
    # The parser would refuse an estimator that does not derive from scikit-learn's, as CatBoost's do not.
    foreign = {
        name: value for name, value in untyped.items() if is_estimator(value) and not isinstance(value, type)
    }
    content.get("init_args", {}).update({name: untyped[name] for name in untyped.keys() - foreign})
    try:
        # A class has its own defaults, and looking them all up again takes a tenth of a small run.
        parsed = parser.parse_object({section: content}, defaults=section == "trainer")
        built = parser.instantiate(parsed)[section]
        built = type(built)(**built.given_arguments | foreign) if foreign else built
    except (ArgumentError, ValueError, TypeError) as error:
        raise UserError(_plain_message(str(error), {})) from error
    return dict(vars(built)) if section == "trainer" else built


def _is_flat(options: dict[str, Any]) -> bool:
    classes = ("source", "logger", "callbacks", "profiler", "plugins")
    return (
        not any(isinstance(value, dict) or (name in classes and value) for name, value in options.items())
        and "." not in f"{options.get('strategy')}{options.get('accelerator')}"
    )


def _untyped_options(path: str) -> Sequence[str]:
    """List a method's options whose classes, as scikit-learn's, have no annotations to parse by."""
    return getattr(import_class(path), "untyped_options", ())


def _take_untyped(model: Section) -> dict[str, Any]:
    arguments = model.get("init_args", {})
    names = _untyped_options(model["class_path"]) if arguments else ()
    return {name: arguments.pop(name) for name in names if name in arguments}


def _typed_by_yaml(value: Any, option: str = "model") -> Any:
    """Read a flag's text as the number or truth value that it spells, and an estimator's as its entry."""
    if isinstance(value, dict):
        return {key: _typed_by_yaml(item, key) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if option.endswith("estimator") and ("." in value or is_packed(value)):
        return {"class_path": value}
    spelt = re.fullmatch(r"[-+]?[.\d][-+.\deE]*|[Tt]rue|[Ff]alse|None", value)
    return parse_yaml(value.replace("None", "null"), option) if spelt else value


def _with_default_classes(settings: Settings) -> Settings:
    """Name the default backbone and optimiser. A signature's would hand their options to any class."""
    defaults = options_of(import_class(settings["model"]))
    unset = [name for name in _DEFAULT_CLASSES if defaults.get(name, ...) is None]
    return settings | {
        f"model.{name}": settings.get(f"model.{name}") or _DEFAULT_CLASSES[name] for name in unset
    }


def _check_names(settings: Settings) -> None:
    check_names(settings, "", [field.name for field in fields(Config)], "uqhole")
    check_names(settings, "trainer", list(options_of(Trainer)), "The Trainer")
    for option in (*CLASS_OPTIONS, *(f"model.{name}" for name in _untyped_options(settings["model"]))):
        if (path := settings.get(option)) and not is_packed(path):
            names = list(options_of(import_class(full_path(option, path))))
            if option in CLASS_OPTIONS and option not in (*DEFAULTS, "data.source"):
                names = [name for name in names if name not in _FROM_THE_RUN]
            check_names(settings, option, names, path.rpartition(".")[2])
    for option, base in _BASES.items():
        found = import_class(settings[option])
        require(
            isinstance(found, type) and issubclass(found, import_class(base)),
            f"{option} must be a subclass of {base}, and {settings[option]} is not.",
        )


def _plain_message(text: str, settings: Settings) -> str:
    """Cut jsonargparse's report on every member of each union type down to the option and the reason."""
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
