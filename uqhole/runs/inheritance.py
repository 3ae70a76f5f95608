"""What a command takes over from the checkpoint that it starts from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from uqhole.config.parser import parse
from uqhole.config.plugins import CLASS_OPTIONS, import_class
from uqhole.config.resolved import Config
from uqhole.config.settings import DEFAULTS, Settings, flatten
from uqhole.config.trust import as_names, needing_trust, require_trusted
from uqhole.errors import UserError, require
from uqhole.model.plan import PostHocPlan
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.migrations import RUN
from uqhole.storage.runs import CHECKPOINT, METRICS

UNTRAINED = {"val_size": None, "steps": 0, "train_loss": None, "fit_seconds": 0.0}
# These decide what is learnt, where the Trainer's other options decide only where and how it runs.
_INHERITED_FROM_TRAINER = (
    "max_epochs",
    "max_steps",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "limit_train_batches",
)


def as_run(saved: Checkpoint, layers: Sequence[Settings]) -> Checkpoint:
    """Give a model that no run wrote the config that ``fit`` needs, to train it on or to mend it."""
    require(
        not saved.adapter,
        f"{saved.path} holds a model of uqhole.mend, which is not fitted again. Call uqhole.mend.",
    )
    require(
        saved.record["preparation"],
        f"{saved.path} was trained on your own batches, which fit cannot prepare. Use your own Trainer.",
    )
    require(
        any(layer.get("data.dataset") or layer.get("data.source") for layer in layers),
        f"{saved.path} came from no run, so it names no data. Name the training rows with --data.dataset.",
    )
    sections = {"model": saved.entry, "data": {"class_path": DEFAULTS["data"]}, "trainer": {}}
    run = {"config": sections | {"seed_everything": saved.seed}, "training": UNTRAINED}
    return replace(saved, content=saved.content | {RUN: run})


def inherited_settings(checkpoint: Checkpoint) -> Settings:
    config = checkpoint.run["config"]
    trainer = {name: config["trainer"][name] for name in _INHERITED_FROM_TRAINER if name in config["trainer"]}
    names = ("seed_everything", "model", "data", *asdict(PostHocPlan()))
    sections = {name: config[name] for name in names if name in config}
    # Pinned, or a new seed would split the data afresh and test on rows that were trained on.
    data_seed = flatten(config).get("data.seed")
    data_seed = config["seed_everything"] if data_seed is None else data_seed
    settings = flatten(sections | {"trainer": trainer, "data.seed": data_seed})
    if config.get("weights"):  # they are not inherited, but the default that they chose must be
        settings["data.standardise"] = bool(settings.get("data.standardise"))
    return settings


def require_trusted_run(checkpoint: Checkpoint, layers: Sequence[Settings], with_source: bool) -> None:
    """Refuse a stored config that names code which neither ``trust`` nor the command's ``layers`` name."""
    config = checkpoint.run["config"]
    trust = [name for layer in layers for name in as_names(layer.get("trust"))]
    trust += [
        value
        for layer in layers
        for key, value in layer.items()
        if key in CLASS_OPTIONS and isinstance(value, str)
    ]
    options = {k: v for k, v in config["data"].get("init_args", {}).items() if with_source or k != "source"}
    require_trusted([config["model"], config["data"] | {"init_args": options}], trust, checkpoint.path)


def agrees(checkpoint: Checkpoint, config: Config, *sections: str) -> bool:
    """Say whether these sections, or all, are as stored. An option that the file lacks has its default."""
    stored, now = checkpoint.run["config"], config.plain()
    compared = sections or tuple(now)
    if all(stored.get(name) == now[name] for name in compared):
        return True
    # Parsing imports what a config names, so the stored one may name nothing that today's does not.
    if (
        any(now["trainer"].get(key) != value for key, value in stored["trainer"].items())
        and "trainer" in compared
    ):
        return False
    stored = {name: stored[name] for name in compared if name in stored and name != "trainer"}
    with suppress(UserError):
        entries = [config.model, config.data]
        require_trusted(
            [stored.get("model"), stored.get("data")], [*needing_trust(entries), *as_names(config.trust)], ""
        )
        stored = parse(flatten(stored)).plain() | {"trainer": now["trainer"]}
    return all(stored.get(name) == now[name] for name in compared)


def keeps_posthoc(checkpoint: Checkpoint, config: Config) -> bool:
    """Say whether the stored temperature and conformal limits are for this model and these options."""
    return agrees(checkpoint, config, "model", *asdict(PostHocPlan()))


def changed_model_options(checkpoint: Checkpoint, config: Config) -> list[str]:
    """List the model's options that differ from the stored ones, if its class is the same."""
    then, now = checkpoint.run["config"]["model"], config.model
    if agrees(checkpoint, config, "model") or import_class(then["class_path"]) is not import_class(
        now["class_path"]
    ):
        return []
    return [name for name, value in then.get("init_args", {}).items() if now["init_args"].get(name) != value]


def changed_optimiser_options(checkpoint: Checkpoint, config: Config) -> dict[str, Any]:
    """Return the options that must win over the stored optimiser's when training resumes."""
    then, now = inherited_settings(checkpoint), flatten(config.plain())
    changed = {
        key: now.get(key)
        for key in then | now
        if key.startswith(("model.optimizer", "model.scheduler")) and now.get(key) != then.get(key)
    }
    require(
        not changed or ("model.optimizer" not in changed and not (now | then).get("model.scheduler")),
        f"{', '.join(changed)} cannot change when {checkpoint.path} resumes, because the optimiser's stored "
        "state depends on it. Keep the stored value, or start a new fit.",
    )
    return {key.removeprefix("model.optimizer."): value for key, value in changed.items()}


def interrupted(folder: Path, config: Config) -> Checkpoint | None:
    """Find the checkpoint of this same run, if it began in the folder and did not end."""
    if (folder / METRICS).exists() or not (folder / CHECKPOINT).exists():
        return None
    checkpoint = Checkpoint.read(folder / CHECKPOINT)
    return checkpoint if agrees(checkpoint, config) else None
