"""Loading a Hugging Face model by its name, with a plain message where that fails."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from uqhole.core.seeds import seeded
from uqhole.errors import UserError


def import_text_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UserError(f"This needs {name}. In uqhole's folder, run: pip install '.[text]'") from None


def from_hub(load: Callable[..., Any], name: str, option: str, revision: str | None = None) -> Any:
    """Load a model, a config or a tokenizer by its name, and never run code that comes with it."""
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


def cached_commit(name: str, cache: str | None) -> str | None:
    """Return the commit of a model that has been downloaded to this cache. A local folder has none."""
    if Path(name).expanduser().is_dir():
        return None
    lookup = import_text_library("huggingface_hub").try_to_load_from_cache
    names = (name, name if "/" in name else f"sentence-transformers/{name}")
    found = (lookup(each, "config.json", cache) for each in names)
    return next((Path(path).parent.name for path in found if isinstance(path, str)), None)


def prefix_of(name: str) -> str:
    """Return what an encoder was trained to find before each text. For features, E5's is "query: "."""
    return "query: " if re.search(r"(?i)\be5-(small|base|large)(?!.*instruct)", Path(name).name) else ""
