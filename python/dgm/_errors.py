"""The exception and warning classes, and the wording of the library's messages."""

import re


class Error(Exception):
    """An invalid table or model file, or a failure to train or to write."""

    __module__ = "dgm"


class UsageError(Error, ValueError):
    """An invalid argument, such as an unknown name or an out-of-range value."""

    __module__ = "dgm"


class DataWarning(UserWarning):
    """A condition that affects a result, such as an excluded column or skipped rows."""

    __module__ = "dgm"


_PAIR_FLAG = re.compile(r"--(type|set|given|do) (?:'([^'=]+)=([^']+)'|([^\s'=]+)=([\w:.-]*\w))")
_VALUE_FLAG = re.compile(r"--(model|drop|missing-values) ('[^']*'|[a-z]+-[a-z]+|nsf|NA)")
_FLAG = re.compile(r"(?<![\w'-])--([a-z]+(?:-[a-z]+)*)\b|(?<![\w'-])-(n)\b")


def translate_message(message: str) -> str:
    """Rewrites the command-line flags in `message` as keyword arguments."""
    message = _PAIR_FLAG.sub(
        lambda match: f"{match[1]}={ {match[2] or match[4]: match[3] or match[5]} }", message
    )
    message = _VALUE_FLAG.sub(
        lambda match: f"{match[1].replace('-', '_')}={match[2].strip(chr(39))!r}", message
    )
    return _FLAG.sub(
        lambda match: (match[1] or match[2]).replace("given-file", "given").replace("-", "_"), message
    )
