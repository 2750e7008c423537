"""A corpus as fields see it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from wavefeed.arrays import Integers
from wavefeed.corpus.corpus import CorpusLike, as_audio, clips_of, one_split
from wavefeed.corpus.events.index import EventIndex
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.choosers.word_windows import WordWindows
from wavefeed.fields.sources import ClipSource, Decoding, source_of
from wavefeed.stores.clips import Clips
from wavefeed.stores.frames import FrameReader

Known = TypeVar("Known")


class Catalogue:
    """Clips, and what fields have worked out about them. That can take minutes, so it outlives leaving clips out.

    Attributes:
        whole: The clips as the user gave them, of which these are the `rows`.
        word_windows: If each row is one of the windows that a clip was cut into.
    """

    def __init__(self, clips: Clips) -> None:
        self.clips = self.whole = clips
        self.rows: Integers | slice = slice(None)
        self.word_windows: WordWindows | None = None
        self._by_clip: dict[object, Any] = {}  # Each has a method `select`.
        self._for_these: dict[object, Any] = {}
        self._for_any: dict[object, Any] = {}

    @classmethod
    def of_audio(cls, corpus: CorpusLike) -> "Catalogue":
        clips = clips_of(as_audio(one_split(corpus))).timed
        if len(clips) == 0:
            raise WavefeedError("The corpus has no clips. Check its path, split and filters.")
        if clips.holds_notes().any():
            raise WavefeedError("The corpus holds notes, not audio. Give it to Notes.")
        return cls(clips)

    def by_clip(self, key: object, make: Callable[[], Known]) -> Known:
        """Something with a part for each clip, made once. It has a method `select`, as the catalogue does."""
        return _once(self._by_clip, key, make)

    def for_these(self, key: object, make: Callable[[], Known]) -> Known:
        """Something that holds for just these clips, made once."""
        return _once(self._for_these, key, make)

    def for_any(self, key: object, make: Callable[[], Known]) -> Known:
        """Something that does not rest on which clips are left out, made once."""
        return _once(self._for_any, key, make)

    def source(self, decoding: Decoding) -> ClipSource:
        source = self.by_clip(decoding, lambda: source_of(self.clips, decoding))
        if self.word_windows is None:
            return source
        if decoding.trim_db:
            raise OptionError("trim_db", "cannot be used on clips that are cut between words. Remove it.")
        return source._replace(parts=self.word_windows.parts(source))

    def events(self, name: str, *, may_lack: bool = False) -> EventIndex:
        return self.for_these(("events", name, may_lack), lambda: EventIndex(self.clips, name, may_lack=may_lack))

    def frames(self, name: str) -> FrameReader:
        return self.for_these(("frames", name), lambda: FrameReader(self.clips, name))

    def holder_of(self, column: str) -> Clips:
        """The table with this column. The text of a window of words is its own."""
        return self.word_windows.texts if self.word_windows and column == "text" else self.clips

    def select(self, rows: Integers) -> "Catalogue":
        selected = Catalogue(self.clips.select(rows))
        selected.whole = self.whole
        selected.rows = np.arange(len(self.whole))[self.rows][rows]
        selected.word_windows = self.word_windows and self.word_windows.select(rows)
        selected._by_clip = {key: known.select(rows) for key, known in self._by_clip.items()}
        selected._for_any = self._for_any
        return selected


def _once(known: dict[object, Any], key: object, make: Callable[[], Known]) -> Known:
    if key not in known:
        known[key] = make()
    result: Known = known[key]
    return result
