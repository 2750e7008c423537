"""Chat messages as a language model's ids, with a placeholder for each frame of each audio."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.parsing.conversations import AUDIO_MARK, conversation_of
from wavefeed.engine.job import Batch, Job
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.fields.field import Counted, Field, Output, Site
from wavefeed.fields.framed import Framed
from wavefeed.stores.tables.column import row_slices
from wavefeed.text.chat_template import ChatTemplate, Encoded

IGNORED_LABEL = -100  # Transformers' losses leave it out.
_RUN_ROWS = 256  # Tokenised together, when all are counted.


class Chat(Output, Counted):
    """Beside its key it gives `labels`, and an `attention_mask` unless it is packed."""

    def __init__(
        self, site: Site, tokenizer: Any, audio: Field | None, stride: Any, audio_token: str | None, column: str
    ) -> None:
        super().__init__(site)
        self._catalogue = site.graph.catalogue
        self._column = column
        heard = None if audio is None else site.output(audio)
        if not isinstance(heard, Framed | None) or (heard and heard.sound.read.views > 1):
            raise OptionError("audio", "must be the field of features or audio that the encoder gets, without views.")
        self._heard = heard
        self._template = self._catalogue.for_any(
            self.field, lambda: ChatTemplate(tokenizer, AUDIO_MARK, audio_token, has_audio=heard is not None)
        )
        self._stride: int | Callable[[Integers], Any] = stride if callable(stride) else checks.whole("stride", stride)
        stride_name = checks.qualified_name(stride) if callable(stride) else stride
        self.identity = (
            "chat",
            column,
            self._template.fingerprint,
            stride_name,
        )

    @property
    def suffixes(self) -> Sequence[str]:
        return self.padding.suffixes

    def limits(self) -> dict[str, Any]:
        return {"max_tokens": self.most_tokens() > self.padding.most} if self.padding.most else {}

    def prepare(self) -> None:
        self._encoded(np.zeros(1, np.int64), None)  # A template that cannot work fails now.

    def most_tokens(self) -> Integers:
        return self._catalogue.for_these(self.field, self._counted)

    def values(self, job: Job) -> dict[str, Any]:
        rows = job.located[0]
        frames, counts = np.zeros(0, np.int64), np.zeros(len(rows), np.int64)
        if self._heard:
            arrays = job.once(self._heard.values)
            frames = arrays["_lengths"]
            counts = arrays.get("_counts", counts + 1)
        encoded = self._encoded(rows, counts)
        ids, is_answer = (np.concatenate(each) for each in zip(*encoded, strict=True))
        repeats = np.ones(len(ids), np.int64)
        repeats[ids == self._template.audio_id] = self._placeholders(frames)
        lengths = np.add.reduceat(repeats, np.cumsum([0, *(len(each.ids) for each in encoded[:-1])]))
        is_label = is_answer & (ids != self._template.audio_id)
        fill = self._template.pad_id if self.padding.value is None else self.padding.value
        own = replace(self.padding, value=fill).filled(ids.repeat(repeats), lengths)
        targets = np.where(is_label, ids, IGNORED_LABEL).repeat(repeats)
        labels = replace(self.padding, value=IGNORED_LABEL).filled(targets, lengths)
        job.lap("text")
        return own | {"_labels": labels[""]}

    def batch(self, job: Job, key: str) -> Batch:
        batch = super().batch(job, key)
        if job.request.plain:
            return batch
        batch["labels"] = batch.pop(f"{key}_labels")
        if not self.padding.packed:
            is_real = np.arange(batch[key].shape[1]) < batch[f"{key}_lengths"][:, None]
            batch["attention_mask"] = is_real.astype(np.int64)
        return batch

    def _placeholders(self, frames: Integers) -> Integers:
        return np.asarray(self._stride(frames) if callable(self._stride) else -(-frames // self._stride), np.int64)

    def _counted(self) -> Integers:
        clips = self._catalogue.clips
        runs = (run for rows in row_slices(len(clips)) for run in np.array_split(rows, len(rows) // _RUN_ROWS + 1))
        encoded = (each for run in runs for each in self._encoded(run, None))
        counts = np.array([np.count_nonzero(each.ids != self._template.audio_id) for each in encoded])
        if self._heard:
            counts += self._heard.sound.read.by_example(self._placeholders(self._heard.most_true_frames()))
        return counts

    def _encoded(self, rows: Integers, audios: Integers | None) -> list[Encoded]:
        """`audios` is how many each row has, if that is known."""
        clips = self._catalogue.clips
        texts = []
        for at, turns in enumerate(clips.column(self._column).listed(rows)):
            try:
                messages, marks = conversation_of(turns)
                if audios is not None and len(marks) != audios[at]:
                    raise ValueError(
                        f"marks {len(marks)} audio(s) in its messages, but the field given as audio has {audios[at]}. "
                        f'Write {AUDIO_MARK} for each, and give it features of Audio(column="{self._column}").'
                    )
                texts.append(self._template.rendered(messages))
            except ValueError as error:
                raise WavefeedError(f"{clips.describe(int(rows[at]))}: {error}") from error
        return self._template.encoded(texts)
