"""Runs a call of the extension, with a progress bar, Ctrl-C and warnings."""

import math
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from dgm import _native
from dgm._errors import DataWarning, translate_message

Result = TypeVar("Result")
NativeFunction = Callable[[_native.Call, dict[str, Any]], Result]

_POLL_SECONDS = 0.1


def run_call(
    function: NativeFunction[Result],
    keywords: dict[str, Any],
    *,
    is_short: bool = False,
    show_progress: bool = False,
) -> Result:
    """Returns the result of `function`, and issues its warnings.

    Python handles signals only between its own instructions. So unless the call `is_short`, it runs on
    another thread, which this one cancels on any exception.
    """
    call = _native.Call()
    result = function(call, keywords) if is_short else _run_on_thread(function, call, keywords, show_progress)
    for message in call.get_warnings():
        warnings.warn(translate_message(message), DataWarning, stacklevel=_count_package_frames())
    return result


def _run_on_thread(
    function: NativeFunction[Result], call: _native.Call, keywords: dict[str, Any], show_progress: bool
) -> Result:
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function(call, keywords))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, name="dgm")
    thread.start()
    try:
        if show_progress:
            _show_progress(call, future)
        while not wait([future], _POLL_SECONDS).done:
            pass
    except BaseException:
        call.cancel()
        raise
    finally:
        thread.join()
    return future.result()


def _show_progress(call: _native.Call, future: Future[Result]) -> None:
    """Displays a progress bar on standard error until `future` is done."""
    bar_format = "training {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    with tqdm(total=1, bar_format=bar_format, leave=False) as bar:
        while not wait([future], 2 * _POLL_SECONDS).done:
            seconds_left, loss, valid_loss = call.get_status()
            details = []
            if seconds_left is not None:
                elapsed = bar.format_dict["elapsed"]
                bar.n = max(bar.n, elapsed / (elapsed + seconds_left))
                details.append(f"about {tqdm.format_interval(seconds_left)} left")
            if not math.isnan(loss):
                details.append(f"log_prob {-loss:.3f}")
            if valid_loss is not None:
                details.append(f"valid {-valid_loss:.3f}")
            bar.set_postfix_str(", ".join(details))


def _count_package_frames() -> int:
    """Returns the `stacklevel` at which the caller's warning names the first line outside this package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    return level
