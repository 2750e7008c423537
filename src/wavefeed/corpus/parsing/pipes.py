"""The file behind a command that a manifest gives in its place. No command is ever run."""

import re
import shlex
from pathlib import PurePath

REFUSAL = "is a command, which wavefeed never runs. Run it yourself once, and list the file that it makes."

_FILE = "\0"
_QUIET = r"(?:-(?:nostdin|hide_banner|nostats|y|vn)|-(?:loglevel|v|threads) \w+)"  # FFmpeg's, which change no sample.
# Forms that only decode. Rates and depths are ours to convert, but sox's effects would change the audio.
_FORMS = {
    "flac": re.compile(rf"(?:(?:-[cds]+|--decode|--stdout|--silent) )+{_FILE}(?: -[cds]+)*"),
    "sox": re.compile(
        rf"(?:-t (?!raw)\w+ )?{_FILE}(?: (?:-t ?wav|-[rbc] ?[\d.]+k?|-e [\w-]+))+ -"
        r"(?: remix (?P<from_1>[1-9]\d?))?(?: rate(?: -[qlmhv])? [\d.]+k?)?"
    ),
    "sph2pipe": re.compile(rf"(?=.*-[fpc])(?:(?:-f (?:wav|rif)|-p|-c (?P<from_1>[12])|{_FILE})(?: |$))+"),
    "ffmpeg": re.compile(
        rf"(?:{_QUIET} )*-i {_FILE}(?: (?:{_QUIET}|-f wav|-(?:ar|ac|ab|b:a) \d+k?|-(?:acodec|c:a) pcm_\w+"
        r"|-sample_fmt \w+|-map_channel 0\.0\.(?P<from_0>\d\d?)))+ (?:-|pipe:1?|/dev/stdout)(?: 2> ?/dev/null)?"
    ),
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
            channels = [int(text) - int(name[-1]) for name, text in found.groupdict().items() if text]
            return word, channels[0] if channels else None
    return None
