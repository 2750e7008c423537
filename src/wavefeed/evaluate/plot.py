"""A picture of the scores."""

from pathlib import Path
from typing import Any

import numpy as np

from wavefeed import checks
from wavefeed.evaluate.scoring import Scores
from wavefeed.evaluate.track_scores import heading
from wavefeed.system.extras import require
from wavefeed.system.files import atomic_write


def new_figure(file: Path) -> Any:
    """Ask for it before scoring, which takes long."""
    checks.choice("plot format", file.suffix.lower(), (".png", ".svg", ".pdf"))
    return require("matplotlib.figure", "report", "A plot").Figure(layout="constrained")


def save_plot(figure: Any, scores: Scores, file: Path) -> None:
    """A panel for each score, with a dot for each track and a bar at each stem's aggregate."""
    stems = list(next(iter(scores.values()))["stems"])
    figure.set_size_inches(7, len(scores) * (1.2 + 0.35 * len(stems)))
    for axes, (name, score) in zip(figure.subplots(len(scores), squeeze=False)[:, 0], scores.items(), strict=True):
        for place, stem in enumerate(stems):
            values = [track[stem] for track in score["tracks"].values()]
            axes.plot(values, place + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1], "o", color="C0", alpha=0.5)
            axes.plot([score["stems"][stem]] * 2, [place - 0.35, place + 0.35], color="black")
        axes.set_yticks(range(len(stems)), stems, parse_math=False)
        axes.set(xlabel=f"{heading(name)} ({score['aggregate']})", ylim=(len(stems) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    with atomic_write(file, durable=False) as out:
        figure.savefig(out, format=file.suffix[1:].lower(), dpi=120)
