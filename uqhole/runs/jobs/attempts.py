"""Runs one job so that its failure is a result, for the local and the cluster executors alike."""

import gc
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from uqhole.errors import UserError


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a job that has none."""

    reason: str
    spoils_worker: bool = False


def attempt(function: Callable[[Any], Any], job: Any) -> Any:
    """Return the job's result or its Failure, since one bad job must not end the others."""
    try:
        return function(job)
    except UserError as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:
        # After such an error, every later CUDA call in the process fails too.
        sticks = isinstance(error, RuntimeError) and re.search("CUDA|CUBLAS|cuDNN", str(error))
        return Failure(f"{type(error).__name__}: {error}", bool(sticks))
    finally:
        gc.collect()  # a Trainer and its model hold each other, and so all their tensors
