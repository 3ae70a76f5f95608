"""Makes ``uqhole fit --help``: the options that most people need, and then the hundreds of others."""

import hashlib
import inspect
import shutil
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from uqhole.config.plugins import registered
from uqhole.storage.cache import cache_folder

COMMON = {
    "--config FILE": "options in YAML; later files and flags win",
    "--out DIR": "the result folder",
    "--data.dataset DATA": "a table, an NPZ file, an image folder, or a built-in set",
    "--data.target COLUMN": "the column to predict",
    "--data.ignore [A,B]": "columns to leave out",
    "--data.group COLUMN": "keeps rows that belong together on one side of each split",
    "--data.task TASK": "classification or regression",
    "--data.test DATA": "test data; by default a fifth of the data",
    "--data.ood [DATA]": "unfamiliar data, which should get more uncertainty",
    "--data.train_size N": "a count, or a fraction up to 1.0",
    "--data.batch_size N": "examples a step",
    "--model METHOD": "one of those below",
    "--model.members N": "an ensemble's networks",
    "--model.backbone.hidden [N,N]": "the widths of the hidden layers",
    "--model.optimizer.lr RATE": "the learning rate",
    "--model.class_weight balanced": "makes rare classes count as much as common ones",
    "--trainer.max_epochs N": "passes through the data",
    "--conformal_coverage 0.9": "gives sets or intervals that hold the truth this often",
    "--seed_everything N": "draws the split, the weights and the batches",
    "--ckpt_path FILE": "a checkpoint to resume, evaluate or mend",
}


def _methods() -> dict[str, str]:
    uqhole = import_module("uqhole")
    classes = {name: getattr(uqhole, name) for name in uqhole.__all__ if name[0].isupper()}
    return {
        name: (found.__doc__ or "").partition("\n")[0]
        for name, found in classes.items()
        if issubclass(found, uqhole.Method) and not inspect.isabstract(found)
    }


def _opening(command: str) -> str:
    plugins = [f"Installed plugins add {', '.join(registered())}."] if registered() else []
    return "\n".join(
        [
            f"usage: uqhole {command} [options]",
            "",
            "The options that most people need:",
            *(f"  {option:<32}{meaning}" for option, meaning in COMMON.items()),
            "",
            "Methods (--model.help METHOD lists one's own options):",
            *(f"  {name:<25}{summary}" for name, summary in _methods().items()),
            *plugins,
            "",
            "--data.help lists all the data's options. Every other option follows.",
        ]
    )


def full_help(command: str) -> str:
    """Return the help, from the cache if it can, since making it imports Lightning and every method."""
    sources = sorted((str(path), path.stat().st_mtime_ns) for path in Path(__file__).parents[1].rglob("*.py"))
    libraries = [version(name) for name in ("torch", "lightning", "jsonargparse")]
    key = hashlib.sha256(repr((sources, libraries, registered(), shutil.get_terminal_size()[0])).encode())
    path, mark = cache_folder() / f"help-{command}.txt", key.hexdigest()
    with suppress(OSError, UnicodeError):
        kept = path.read_text(encoding="utf-8")
        if kept.endswith(mark):  # last, so that a file that was cut off lacks it
            return kept.removesuffix(mark)
    from uqhole.config.parser import help_text

    text = f"{_opening(command)}\n\n{help_text()}"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + mark, encoding="utf-8")
    return text
