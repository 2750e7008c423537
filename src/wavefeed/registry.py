"""Adding users' effects and layouts."""

import re
from typing import TypeVar

from wavefeed.corpus.formats.known import LAYOUTS
from wavefeed.corpus.parsing.layout import Layout
from wavefeed.effects.effect import Effect, make_dataclass
from wavefeed.effects.spec import EFFECTS
from wavefeed.errors import WavefeedError

Registered = TypeVar("Registered", bound=type)


def register(cls: Registered) -> Registered:
    """Class decorator that makes an `Effect` or a `Layout` known under its `name`.

    It replaces any other of that name, so a program keeps working when wavefeed gains the name too.
    """
    if not isinstance(cls, type) or not issubclass(cls, Effect | Layout):
        raise WavefeedError(f"Only subclasses of Effect and Layout can be registered, not {cls!r}.")
    name = getattr(cls, "name", "")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise WavefeedError(f'{cls.__name__} needs a name of a-z, digits and _, such as name = "my_own".')
    if issubclass(cls, Layout):
        LAYOUTS.pop(name, None)  # To the end, where it is tried first.
        LAYOUTS[name] = cls()
    elif issubclass(cls, Effect):
        make_dataclass(cls)
        EFFECTS[name] = cls
    return cls
