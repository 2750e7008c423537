"""What all commands share: messages that name their flags, and each warning only once."""

import logging
import sys
from typing import Any

import typer
from typer.core import TyperCommand

from wavefeed.errors import WavefeedError, spelt_as_flags
from wavefeed.tools.cli.options import is_recipe

_PARAMETERS_BY_ARGUMENT = {"format": "file_format", "cleaner": "text"}  # Where the two names differ.


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        logger = logging.getLogger("wavefeed")
        once = _Once()
        logger.addFilter(once)
        with spelt_as_flags(self._flags(ctx.params)):
            try:
                return super().invoke(ctx)
            except (WavefeedError, OSError) as error:
                print(f"wavefeed: {error}", file=sys.stderr)
                raise typer.Exit(1) from error
            finally:
                logger.removeFilter(once)

    def _flags(self, values: dict[str, Any]) -> dict[str, str]:
        """With a recipe, the arguments are its keys, unless their flag was given."""
        has_recipe = "recipe" in values or is_recipe(str(values.get("source")))
        flags = {
            str(each.name): max(each.opts, key=len)
            for each in self.params
            if each.opts[0].startswith("-") and not (has_recipe and values.get(str(each.name)) in (each.default, ()))
        }
        return flags | {name: flags[own] for name, own in _PARAMETERS_BY_ARGUMENT.items() if own in flags}


class _Once(logging.Filter):
    """A command may build the same task several times, as for each split."""

    def __init__(self) -> None:
        super().__init__()
        self._firsts: dict[str, logging.LogRecord] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        return self._firsts.setdefault(record.getMessage(), record) is record
