"""Turns Ctrl-C, a full disk and a lack of memory into one message each."""

import errno
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from uqhole.errors import UserError

INTERRUPTED = "interrupted. The same command, with its folder as --out, carries on."


def _is_full_disk(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def plain_endings(tell: Callable[[str], None]) -> Iterator[None]:
    def interrupt(_: int, frame: Any) -> None:
        # An import that is broken off fails with errors of its own, or aborts.
        if any("importlib._bootstrap" in f.f_code.co_filename for f, _ in traceback.walk_stack(frame)):
            tell(INTERRUPTED)
            os._exit(130)
        raise KeyboardInterrupt

    # TensorBoard writes in a thread, which raises its error again in this one.
    show = threading.excepthook
    threading.excepthook = lambda failed: None if _is_full_disk(failed.exc_value) else show(failed)
    handles = threading.current_thread() is threading.main_thread()
    if handles := handles and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except (OSError, MemoryError, RuntimeError) as error:
        if _is_full_disk(error):
            raise UserError("The disk is full. Free some space, or choose another --out.") from error
        text = str(error).lower()
        if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
            raise UserError(
                "Memory ran out. Lower data.batch_size, data.eval_batch_size, data.train_size or --workers, "
                "or use a smaller model."
            ) from error
        raise
    finally:
        threading.excepthook = show
        if handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)
