"""A model of segments, run over audio of any length."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import numpy as np

from wavefeed import checks
from wavefeed.errors import OptionError, WavefeedError
from wavefeed.system.extras import is_tensor, torch_device


class Separator:
    """Cuts audio into segments, runs a model on a batch of them at a time, and joins the results.

    Args:
        model: Maps batch × channels × samples to the same with any number of channels, or to batch × stems × channels
            × samples. A PyTorch module gets tensors, in eval mode and without gradients; other callables get NumPy.
        segment: Samples in a segment.
        batch_size: Segments in a batch.
        overlap: `center` keeps the middle of segments that overlap by half, as bytesep does. A number below 1 is the
            share by which segments overlap and are cross-faded; `crossfade` is 0.5.
        device: Where to move a module. By default it runs where it is.
        takes_dict: Whether the model wants bytesep's `{"waveform": batch}`. By default it is tried both ways.

    Example:
        >>> Separator(lambda batch: batch / 2, segment=4)(np.ones((1, 5)))
        array([[0.5, 0.5, 0.5, 0.5, 0.5]], dtype=float32)
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        segment: int,
        batch_size: int = 1,
        overlap: str | float = "center",
        device: Any = None,
        takes_dict: bool | None = None,
    ) -> None:
        if not callable(model):
            raise WavefeedError(f"The model must be callable on a batch, not {model!r}.")
        self._model: Any = model
        self._segment, self._batch_size = checks.whole("segment", segment), checks.whole("batch_size", batch_size)
        self._takes_dict = takes_dict
        self._centred = overlap == "center"
        if isinstance(overlap, str):
            checks.choice("overlap", overlap, ("center", "crossfade"))
        share = 0.5 if isinstance(overlap, str) else overlap
        self._hop = max(1, self._segment - int(np.ceil(checks.number("overlap", share, 0, 0.99) * self._segment)))
        self._lead = (self._segment - self._hop) // 2  # The samples before the middle that `center` keeps.
        self._torch: Any = sys.modules.get("torch")
        self._is_module = self._torch is not None and isinstance(model, self._torch.nn.Module)
        self._device = device
        if device is not None:
            if not self._is_module:
                raise OptionError("device", "is for PyTorch modules. Other models get NumPy arrays, so leave it out.")
            cast(Any, model).to(torch_device(device))

    def __call__(self, audio: Any, condition: Any = None) -> Any:
        """Channels × samples to what the model makes of them, at the same length. A tensor gives a tensor beside it.

        `condition` is a vector that the model gets for each segment, in its dict or as its second argument.
        """
        given = audio.detach().float() if is_tensor(audio) else checks.finite_floats("Audio", audio)
        if given.ndim not in (1, 2) or (given.ndim == 2 and not 0 < len(given) <= max(given.shape[1], 8)):
            raise WavefeedError(f"Audio must be channels × samples, not {tuple(given.shape)}. Transpose it?")
        samples = given[None] if given.ndim == 1 else given
        length = samples.shape[1]
        starts = self._starts(samples.shape[1])
        out: Any = None
        totals = _zeros(samples, 0 if self._centred else length)
        rising = np.minimum(np.arange(1, 1 + self._segment * (not self._centred)), self._segment - self._hop + 1)
        fade = _beside(samples, np.minimum(rising, rising[::-1]))
        condition = None if condition is None else _beside(None, condition)
        with self._evaluating():
            for first in range(0, len(starts), self._batch_size):
                places = starts[first : first + self._batch_size]
                batch = _zeros(samples, len(places), len(samples), self._segment)
                for row, start in enumerate(places):
                    batch[row, :, : max(0, length - start)] = samples[:, start : start + self._segment]
                results = _beside(samples, self._run(batch, condition))
                out = _zeros(samples, *results.shape[1:-1], length) if out is None else out
                for start, result in zip(places, results, strict=True):
                    self._join(result[..., : max(0, length - start)], start, fade, out, totals)
        if not self._centred:
            out /= totals
        return out[0] if given.ndim == 1 and out.shape[:-1] == (1,) else out

    def _starts(self, length: int) -> range:
        if not self._centred:
            return range(0, max(length - self._segment, 0) + self._hop, self._hop)
        filled = -(-length // self._segment) * self._segment
        # bytesep's segments, without any whose kept part lies wholly in the fill.
        return range(0, max(1, min(filled - self._segment + self._hop, length - self._lead)), self._hop)

    def _join(self, result: Any, start: int, fade: Any, out: Any, totals: Any) -> None:
        count = result.shape[-1]
        if self._centred:  # The next segment overwrites the end of this one.
            skipped = self._lead if start else 0
            out[..., start + skipped : start + count] = result[..., skipped:]
            return
        out[..., start : start + count] += fade[:count] * result
        totals[start : start + count] += fade[:count]

    def _run(self, batch: Any, condition: Any) -> Any:
        inputs = {"waveform": batch}
        if condition is not None:
            inputs["condition"] = np.tile(condition, (len(batch), 1))
        if self._is_module:
            held = next(itertools.chain(self._model.parameters(), self._model.buffers()), batch)
            kind = held.dtype if is_tensor(held) and cast(Any, held).is_floating_point() else None
            device = self._device or getattr(held, "device", "cpu")
            inputs = {name: self._torch.as_tensor(value, device=device, dtype=kind) for name, value in inputs.items()}
        else:
            inputs = {name: _beside(None, value) for name, value in inputs.items()}
        result = self._called(inputs)
        result = result.get("waveform") if isinstance(result, Mapping) else result
        shape = tuple(getattr(result, "shape", ()))
        if len(shape) not in (3, 4) or shape[0] != len(batch):
            raise WavefeedError(
                f"The model turned shape {tuple(batch.shape)} into {shape or type(result).__name__}. It must return "
                'batch × channels × samples or batch × stems × channels × samples, alone or as {"waveform": …}.'
            )
        if shape[-1] != self._segment:
            raise WavefeedError(
                f"The model returned {shape[-1]} samples for a segment of {self._segment}. Make it pad or cut its "
                "output to its input's length, or choose a segment that its strides divide."
            )
        return result

    def _called(self, inputs: dict[str, Any]) -> Any:
        if self._takes_dict is not None:
            return self._model(inputs) if self._takes_dict else self._model(*inputs.values())
        try:
            result = self._model(*inputs.values())
            self._takes_dict = False
        except (LookupError, TypeError, AttributeError) as error:
            try:
                result = self._model(inputs)
                self._takes_dict = True
            except Exception as second:  # noqa: BLE001
                if "condition" in inputs and isinstance(error, TypeError):
                    raise WavefeedError(f"The model takes no condition ({error}). Leave that out.") from error
                error.add_note(f"Given a dict as bytesep's models are, it raised {second!r}.")
                raise error from None
        return result

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        if not self._is_module:
            yield
            return
        modes = [(module, module.training) for module in self._model.modules()]
        self._model.eval()
        try:
            with self._torch.no_grad():
                yield
        finally:
            for module, training in modes:
                module.training = training


def _zeros(like: Any, *shape: int) -> Any:
    return like.new_zeros(shape) if is_tensor(like) else np.zeros(shape, np.float32)


def _beside(like: Any, values: Any) -> Any:
    """`values` as float32, in the kind of array and on the device of `like`."""
    if is_tensor(like):
        return sys.modules["torch"].as_tensor(values).to(like)
    return np.asarray(values.detach().float().cpu() if is_tensor(values) else values, np.float32)
