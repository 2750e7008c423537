"""The file behind a command that a manifest gives in its place. No command is ever run."""

import re
import shlex
from pathlib import PurePath

REFUSAL = "is a command, which wavefeed never runs. Run it yourself once, and list the file that it makes."

_FILE = "\0"
# Forms that only decode. Rates and depths are ours to convert, but sox's effects would change the audio.
_FORMS = {
    "flac": re.compile(rf"(?:(?:-[cds]+|--decode|--stdout|--silent) )+{_FILE}(?: -[cds]+)*"),
    "sox": re.compile(rf"(?:-t (?!raw)\w+ )?{_FILE}(?: (?:-t ?wav|-[rbc] ?[\d.]+k?|-e [\w-]+))+ -"),
    "sph2pipe": re.compile(rf"(?:(?:-f (?:wav|rif)|-p|-c (?P<channel>[12])) )+{_FILE}"),
}


def piped_file(command: str) -> tuple[str, int | None] | None:
    """Its path, and the channel that the command picks. None for any other command."""
    try:
        program, *words = shlex.split(command.strip().removesuffix("|"))
    except ValueError:
        return None
    if (form := _FORMS.get(PurePath(program).name)) is None or len(words) > 32:
        return None
    for place, word in enumerate(words):
        with_placeholder = " ".join([*words[:place], _FILE, *words[place + 1 :]])
        if not word.startswith("-") and (found := form.fullmatch(with_placeholder)):
            channel = found.groupdict().get("channel")
            return word, None if channel is None else int(channel) - 1
    return None
