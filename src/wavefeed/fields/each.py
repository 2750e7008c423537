"""A user's function of each example."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.engine.job import Batch, Job
from wavefeed.errors import WavefeedError
from wavefeed.fields.field import Field, Output, Site
from wavefeed.fields.padding import Padding
from wavefeed.sampling.keys import seeded
from wavefeed.system.extras import is_tensor


def each(function: Callable[..., Any], /, **fields: Field) -> Field:
    """A field that calls `function` for each example, on all of the loader's threads at once.

    It gets these fields' unpadded values by name. It also gets `row`, the example's columns as a dict, and `rng`, a
    seeded NumPy generator, if it has parameters of those names.

    It returns a number, a text or an array for the field's key, or a dict of them for keys of its own. Arrays are
    padded along their last axis, and give `<key>_lengths` too.

    Example:
        >>> peak = each(lambda audio: abs(audio).max(), audio=Audio())  # doctest: +SKIP
    """
    return Field(Each, function, fields, inputs=list(fields.values()))


class Each(Output):
    def __init__(self, site: Site, function: Callable[..., Any], fields: Mapping[str, Field]) -> None:
        super().__init__(site)
        if not callable(function):
            raise WavefeedError(f"each needs a function first, not {function!r:.80}.")
        self._function = function
        self._name = checks.qualified_name(function)
        self._paddings = site.graph.paddings
        self._extras = self._extra_parameters(fields)
        self._inputs = {name: site.output(field, padded=True) for name, field in fields.items()}
        for output in self._inputs.values():
            output.readers.append(self)
        self.identity = "each", site.key, self._name  # Nothing else tells two lambdas apart.

    @property
    def suffixes(self) -> list[str]:
        """Its keys are known only once it has run."""
        return []

    def runs_on_device(self) -> bool:
        return False

    def unpadded(self, job: Job) -> list[Any]:
        return [np.copy(result) if isinstance(result, np.ndarray) else result for result in job.once(self._results)]

    def values(self, job: Job) -> dict[str, Any]:
        return self.batch(job, "")

    def batch(self, job: Job, key: str) -> Batch:
        if job.request.plain:
            return super().batch(job, key)
        results = [each if isinstance(each, Mapping) else {key: each} for each in job.once(self._results)]
        for place, result in enumerate(results):
            if result.keys() != results[0].keys():
                raise self._refusal(job, place, f"gave the keys {list(result)}, but before {list(results[0])}")
        batch: Batch = {}
        for name in results[0]:
            joined = self._joined(job, [result[name] for result in results], self._paddings.get(name, Padding()))
            batch |= {f"{name}{suffix}": values for suffix, values in joined.items()}
        return batch

    def _extra_parameters(self, fields: Mapping[str, Field]) -> set[str]:
        """Which of `row` and `rng` the function takes."""
        try:
            signature = inspect.signature(getattr(self._function, "forward", self._function))
        except ValueError:  # Some compiled functions have none.
            return set()
        extras = {"row", "rng"} & signature.parameters.keys() - fields.keys()
        try:
            signature.bind(**dict.fromkeys([*fields, *extras]))
        except TypeError as error:
            raise WavefeedError(f"{self._name} cannot be called: {error}. Give each a field by that name.") from None
        return extras

    def _results(self, job: Job) -> list[Any]:
        arguments = {name: output.unpadded(job) for name, output in self._inputs.items()}
        if "row" in self._extras:
            arguments["row"] = job.numbering.clips.rows(job.located[0]).to_pylist()
        keys = job.dice.within(*self.scope.names).keys("rng").tolist()
        results = []
        for place, key in enumerate(keys):
            function = seeded(self._function, key if "rng" in self._extras else None)
            try:
                results.append(function(**{name: values[place] for name, values in arguments.items()}))
            except Exception as error:
                raise self._refusal(job, place, f"raised {error!r}") from error
        job.lap(self._name)
        return results

    def _joined(self, job: Job, values: list[Any], padding: Padding) -> dict[str, Any]:
        if all(isinstance(value, str) for value in values):
            return {"": values}
        arrays = [_as_array(value) for value in values]
        for place, array in enumerate(arrays):
            if array.dtype.kind not in "biufc":
                raise self._refusal(job, place, f"gave {values[place]!r:.80}, not a number, a text or an array")
            if array.ndim != arrays[0].ndim or array.shape[:-1] != arrays[0].shape[:-1]:
                cause = f"gave the shape {array.shape}, but before {arrays[0].shape}. Only the last axis may differ"
                raise self._refusal(job, place, cause)
        dtype = np.result_type(*{array.dtype for array in arrays if array.size} or [arrays[0].dtype])
        if arrays[0].ndim == 0:
            return {"": np.array(arrays, dtype)}
        joined = np.concatenate(arrays, axis=-1, dtype=dtype, casting="unsafe")
        return padding.filled(joined, np.array([array.shape[-1] for array in arrays]))

    def _refusal(self, job: Job, place: int, cause: str) -> WavefeedError:
        example = job.numbering.describe(int(job.examples[place]))
        return WavefeedError(f"{example}: in the field {self.key!r}, {self._name} {cause}. Check that function.")


def _as_array(value: Any) -> Any:
    """Python's own floats become float32, which models take. An array keeps its type."""
    if is_tensor(value):
        return value.detach().cpu().numpy()
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        array = np.asarray(value)
    except ValueError:  # Lists of different lengths.
        return np.asarray(None)
    if not array.size:
        return array.astype(np.int64)
    return array.astype(np.float32) if array.dtype.kind == "f" else array
