"""Recordings with a TextGrid of utterances beside them, as the Montreal Forced Aligner takes. Each is a row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wavefeed.corpus.parsing import praat
from wavefeed.corpus.parsing.delimited import seconds_in
from wavefeed.corpus.parsing.layout import Layout, Row, Source, Window
from wavefeed.corpus.parsing.walking import files_in, folder_of
from wavefeed.errors import BadFileError, Problem, WavefeedError, argument
from wavefeed.media.decode import AUDIO_SUFFIXES

_SPEECH_TIER = re.compile(r"utt(?:erance)?s?|sentences?|transcript(?:ion)?s?|ortho?(?:graphy)?|ipus?", re.IGNORECASE)
_OTHER_TIER = re.compile(r"(?:.* - )?(?:phon\w*|syll\w*|events?|sounds?|notes?|comments?|chords?)", re.IGNORECASE)
_NO_SPEAKER = re.compile(rf"{_SPEECH_TIER.pattern}|text|words?|speech|speakers?|", re.IGNORECASE)


class TextGrids(Layout):
    name = "textgrids"

    def recognises(self, source: Source) -> bool:
        grids = list(filter(None, map(_grid_of, source.some_audio))) if source.path.is_dir() else []
        if not grids or 3 * len(grids) < len(source.some_audio):
            return False
        try:
            return any(_utterances(source, grid) for grid in grids[:8])
        except BadFileError:
            return False  # It is reported when its events are read.

    def rows(self, source: Source) -> Iterator[Row]:
        replace(source, columns={k: v for k, v in source.columns.items() if k != "text"}).refuse_columns("a TextGrid")
        files = files_in(source.path, AUDIO_SUFFIXES)
        places = source.places_of(folder_of(name) for _, name in files)
        for audio, name in files:
            try:
                tiers = _utterances(source, grid) if (grid := _grid_of(audio)) else {}
            except BadFileError as error:
                source.report(error.args[0])
                continue
            if grid is None or not tiers:
                source.problems.append(Problem(str(audio), None, "has no transcript, and was left out.", name))
                continue
            _refuse_parallel(grid, tiers)
            source.read_as.setdefault("text", f"tier {', '.join(tiers)}")
            place = places[folder_of(name)]
            rows = []
            for tier, intervals in tiers.items():
                speaker = place.folders[-1:] if _NO_SPEAKER.fullmatch(tier) else [tier]
                for each in intervals:
                    start, end = seconds_in([each.start, each.end]).tolist()
                    row = {"path": audio, "text": each.text, "recording": name, "start": start, "end": end}
                    row |= {"_window": Window(start, end), "_origin": (grid, each.line)}
                    rows.append(row | place.columns() | ({"speaker": speaker[0]} if speaker else {}))
            for number, row in enumerate(sorted(rows, key=lambda row: row["start"])):
                yield row | {"id": f"{name}-{number:04}"}


def _grid_of(audio: Path) -> Path | None:
    return next(filter(Path.is_file, map(audio.with_suffix, (".TextGrid", ".textgrid"))), None)


def _utterances(source: Source, grid: Path) -> dict[str, list[praat.Interval]]:
    """The tiers that are named as utterances, or else hold phrases. Words, phones and sounds are events instead."""
    tiers = praat.tiers(replace(source, path=grid))
    tiers = {
        name: spans for name, tier in tiers.items() if (spans := [each for each in tier if each.start != each.end])
    }
    if "text" in source.columns:
        return {name: tier for name, tier in tiers.items() if name == source.columns["text"]}
    if named := {name: tier for name, tier in tiers.items() if _SPEECH_TIER.fullmatch(name)}:
        return named
    tiers = {name: tier for name, tier in tiers.items() if not _OTHER_TIER.fullmatch(name)}
    phrased = [name for name, tier in tiers.items() if 2 * sum(map(_is_phrase, tier)) >= len(tier)]
    # A second speaker may say no more than "yes".
    is_speaker = {name: not _NO_SPEAKER.fullmatch(name.rpartition(" - ")[2]) for name in tiers}
    has_speakers = any(map(is_speaker.get, phrased))
    return {name: tier for name, tier in tiers.items() if name in phrased or (has_speakers and is_speaker[name])}


def _is_phrase(interval: praat.Interval) -> bool:
    return bool(re.search(r"\s|[.?!\u3002]$|[\u3040-\u9fff]{5}", interval.text))


def _refuse_parallel(grid: Path, tiers: dict[str, list[praat.Interval]]) -> None:
    """Speakers take turns. Tiers with the same times describe the same speech, as a translation does."""
    seen: dict[tuple[tuple[str, str], ...], str] = {}
    for name, tier in tiers.items():
        if (other := seen.setdefault(tuple((each.start, each.end) for each in tier), name)) != name:
            raise WavefeedError(
                f"{grid}:{tier[0].line}: the tiers {other!r} and {name!r} have the same times, and start with "
                f"{tiers[other][0].text!r} and {tier[0].text!r}. Choose one: {argument('columns', {'text': other})}."
            )
