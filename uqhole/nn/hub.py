"""Loading a Hugging Face model by its name, with a plain message where that fails."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from uqhole.errors import UserError
from uqhole.seeds import seeded


def import_text_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UserError(f"This needs {name}. In uqhole's folder, run: pip install '.[text]'") from None


def from_hub(load: Callable[..., Any], name: str, option: str, revision: str | None = None) -> Any:
    """It never runs code that comes with a model."""
    logging = import_text_library("transformers").utils.logging
    logging.disable_progress_bar()
    level = logging.get_verbosity()
    try:
        logging.set_verbosity_error()  # it would list each weight of a head that is not wanted
        with seeded("hub"):
            return load(name, revision=revision, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{option} {name!r} cannot be loaded: {str(error).strip().splitlines()[0]} Check the name."
        ) from error
    finally:
        logging.set_verbosity(level)
