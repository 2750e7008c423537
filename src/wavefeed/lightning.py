"""Scoring a separation model while Lightning trains it."""

import uuid
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavefeed import checks
from wavefeed.corpus.corpus import Corpus, CorpusLike, one_split
from wavefeed.errors import WavefeedError
from wavefeed.evaluate import statistics as statistics_file
from wavefeed.evaluate.scoring import Scores, separated_scores, summary
from wavefeed.evaluate.separator import Separator
from wavefeed.evaluate.track_audio import TrackAudio
from wavefeed.evaluate.track_scores import MetricChoice, Scorer
from wavefeed.stores.tables.tracks import StemChoice
from wavefeed.system.extras import require
from wavefeed.system.files import atomic_write
from wavefeed.system.places import PathLike, as_path
from wavefeed.tools.recipe.bytesep import TrainConfig

if TYPE_CHECKING:
    import torch
    from lightning.pytorch import Callback
else:
    # Lightning goes by two names, and under each it accepts only subclasses of that one's Callback.
    _PACKAGES = [name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.partition(".")[0])]
    _BASES = [require(name, "lightning", "wavefeed.lightning").Callback for name in _PACKAGES or ["lightning.pytorch"]]
    Callback = type("Callback", tuple(_BASES), {})
    import torch

__all__ = ["SeparationEvaluation"]


class SeparationEvaluation(Callback):
    """Scores whole tracks before the first step and every N steps, as `wavefeed.score` does. Ranks share the tracks.

    It logs `val/<metric>` and `val/<metric>/<stem>`, which `ModelCheckpoint` can monitor.

    It also takes the options of `wavefeed.score`, and `Separator`'s `segment`, `batch_size` and `overlap`.

    Args:
        every_n_steps: Counted in optimiser steps.
        model: The attribute of the LightningModule that separates. By default the module itself, if it has a
            `forward`, and otherwise its `model`.
        name: What the logged names start with.
        statistics: The JSON Lines file that scores are added to; `statistics.jsonl` in the trainer's root by default.
        checkpoints: A folder for `step=<n>.ckpt`, from which training resumes.
        save_every_n_steps: How often one is saved; `every_n_steps` by default.
        bytesep_files: Also write bytesep's `statistics.pkl` and `step=<n>.pth`.

    Attributes:
        scores: The latest result.
    """

    def __init__(
        self,
        corpus: CorpusLike,
        *,
        stems: StemChoice,
        segment: int,
        every_n_steps: int,
        metric: MetricChoice = "sdr",
        rate: int | None = None,
        channels: int | None = None,
        conditional: bool = False,
        batch_size: int = 1,
        overlap: str | float = "center",
        model: str | None = None,
        name: str = "val",
        statistics: PathLike | None = None,
        checkpoints: PathLike | None = None,
        save_every_n_steps: int | None = None,
        bytesep_files: bool = False,
        permute: bool = False,
        missing: str = "raise",
        mixture: str | None = None,
    ) -> None:
        self._audio = TrackAudio(
            one_split(corpus), stems, rate, channels, with_mixture=True, mixture=mixture, missing=missing
        )
        self._scorer = Scorer(metric, permute)
        self._conditional = checks.flag("conditional", conditional)
        self._separating: dict[str, Any] = {"segment": segment, "batch_size": batch_size, "overlap": overlap}
        Separator(abs, **self._separating)  # Checks the options now.
        self._every = checks.whole("every_n_steps", every_n_steps)
        self._save_every = checks.optional_whole("save_every_n_steps", save_every_n_steps) or self._every
        if save_every_n_steps and checkpoints is None:
            raise WavefeedError("save_every_n_steps needs a folder. Give it as checkpoints=.")
        self._statistics = None if statistics is None else as_path(statistics)
        self._checkpoints = None if checkpoints is None else as_path(checkpoints)
        self._model, self._name, self._bytesep_files = model, name, bytesep_files
        self._step = 0
        self._logged = dict[str, float]()
        self.scores: Scores = {}

    @classmethod
    def from_bytesep(
        cls, train_yaml: PathLike, workspace: PathLike, *, gpus: int = 1, **overrides: Any
    ) -> "SeparationEvaluation":
        """With the test audio, the frequencies and the output folders that bytesep takes from these."""
        config = TrainConfig(as_path(train_yaml))
        root = as_path(workspace)
        value = config.document.value
        task = str(value(lambda _, name: name, "task_name"))
        audio = root / "evaluation_audios" / task / "test"
        by_stem = (audio / "mixture").is_dir()
        run = Path(task, "train", f"config={as_path(train_yaml).stem},gpus={gpus}")
        options = {
            "stems": config.targets,
            "segment": round(value(checks.number, "evaluate", "segment_seconds") * config.rate),
            "batch_size": value(checks.whole, "evaluate", "batch_size", default=1),
            "every_n_steps": value(checks.whole, "train", "evaluate_step_frequency"),
            "save_every_n_steps": value(checks.whole, "train", "save_step_frequency"),
            "metric": "sdr" if by_stem else "framewise_sdr",
            "rate": config.rate,
            "channels": config.channels,
            "conditional": config.conditional,
            "statistics": root / "statistics" / run / "statistics.jsonl",
            "checkpoints": root / "checkpoints" / run,
            "bytesep_files": True,
        } | overrides
        corpus = options.pop("corpus", None) or Corpus.open(audio, layout="stem_folders" if by_stem else None)
        return cls(corpus, **options)

    @property
    def state_key(self) -> str:
        return f"SeparationEvaluation[{self._name}]"

    def state_dict(self) -> dict[str, Any]:
        return {"logged": dict(self._logged)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._logged = dict(state_dict["logged"])

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._step, file = trainer.global_step, self._statistics_file(trainer)
        if trainer.is_global_zero and not statistics_file.read_statistics(file) and self._bytesep_files:
            theirs = file.with_suffix(".pkl")
            if theirs.exists():  # From bytesep itself. We do not unpickle, so it is kept under another name.
                theirs.rename(theirs.with_stem(f"{theirs.stem}_earlier_{uuid.uuid4().hex[:8]}"))
        if self._step == 0:
            self._evaluate(trainer, pl_module)
        self._show_to_callbacks(trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        # A batch may take no optimiser step, or several.
        before = self._step
        self._step = trainer.global_step
        if self._step // self._every > before // self._every:
            self._evaluate(trainer, pl_module)
            self._show_to_callbacks(trainer)
        if self._checkpoints and self._step // self._save_every > before // self._save_every:
            for callback in trainer.checkpoint_callbacks:  # Or a resumed run would forget this step's score.
                if getattr(callback, "monitor", None) in self._logged:
                    callback.on_train_batch_end(trainer, pl_module, outputs, batch, batch_idx)
            trainer.save_checkpoint(self._checkpoints / f"step={self._step}.ckpt", weights_only=False)
            if self._bytesep_files and trainer.is_global_zero:
                with atomic_write(self._checkpoints / f"step={self._step}.pth") as out:
                    torch.save({"step": self._step, "model": self._model_of(pl_module).state_dict()}, out)

    def _model_of(self, pl_module: Any) -> Any:
        if self._model is None and checks.qualified_name(pl_module.forward) != "LightningModule.forward":
            return pl_module
        if not hasattr(pl_module, self._model or "model"):
            raise WavefeedError("The LightningModule has no forward. Name the attribute that separates, as model=.")
        return getattr(pl_module, self._model or "model")

    def _evaluate(self, trainer: Any, pl_module: Any) -> None:
        separator = Separator(self._model_of(pl_module), **self._separating)
        names = self._audio.names
        own: Any
        try:
            own = {
                names[track]: separated_scores(separator, self._audio, track, self._scorer, self._conditional)
                for track in range(trainer.global_rank, len(names), trainer.world_size)
            }
        except WavefeedError as error:  # The other ranks would wait for this one until they time out.
            own = error
        shares = [own] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shares, own)
        for share in shares:
            if isinstance(share, WavefeedError):
                raise share
        self.scores = summary({name: shares[track % len(shares)][name] for track, name in enumerate(names)})
        self._logged = {}
        for metric, score in self.scores.items():
            self._logged[f"{self._name}/{metric}"] = score["overall"]
            self._logged |= {f"{self._name}/{metric}/{stem}": value for stem, value in score["stems"].items()}
        if trainer.is_global_zero:
            for logger in trainer.loggers:  # Directly, since `log` keeps only every so many steps.
                logger.log_metrics(self._logged, step=self._step)
            statistics_file.append_statistics(self._statistics_file(trainer), self._name, self._step, self.scores)
            if self._bytesep_files:
                statistics_file.write_bytesep_pickle(self._statistics_file(trainer))

    def _show_to_callbacks(self, trainer: Any) -> None:
        trainer.callback_metrics.update(
            {name: torch.tensor(value, device="cpu") for name, value in self._logged.items()}
        )

    def _statistics_file(self, trainer: Any) -> Path:
        return self._statistics or Path(trainer.default_root_dir) / "statistics.jsonl"
