"""The file of a training run's scores. docs/separation.md describes it."""

import datetime
import json
import math
import pickle
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.evaluate.scoring import Scores, for_json
from wavefeed.system.files import atomic_write

FORMAT_VERSION = 1


def read_statistics(file: Path) -> list[dict[str, Any]]:
    entries = []
    for number, line in enumerate(file.read_bytes().splitlines() if file.exists() else [], 1):
        try:
            if line.strip():
                entries.append(entry := json.loads(line))
                newer = entry["version"] > FORMAT_VERSION
                _ = entry["step"]
                _ = entry["name"]
                _ = entry["scores"]
                if newer:
                    raise WavefeedError(f"{file}:{number}: is from a newer wavefeed. Upgrade, or name another file.")
        except (ValueError, TypeError, KeyError) as error:
            raise WavefeedError(
                f"{file}:{number}: is no line of statistics. Remove it, or name another file."
            ) from error
    return entries


def append_statistics(file: Path, name: str, step: int, scores: Scores) -> None:
    time = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    entry = {"version": FORMAT_VERSION, "name": name, "step": step, "time": time, "scores": for_json(scores)}
    earlier = file.read_bytes().splitlines() if file.exists() else []
    with atomic_write(file) as out:
        out.write(b"\n".join([*earlier, json.dumps(entry, ensure_ascii=False).encode(), b""]))


def write_bytesep_pickle(file: Path) -> None:
    """Beside the statistics, with the latest entry for each step."""
    layout: dict[str, list[dict[str, Any]]] = {"train": [], "test": []}
    latest = {(entry["step"], entry["name"] == "train"): entry["scores"] for entry in read_statistics(file)}
    for (step, is_train), scores in sorted(latest.items()):
        name, score = next(iter(scores.items()))
        medians = {"sdr_dict": _with_nan(score["tracks"]), "median_sdr_dict": _with_nan(score["stems"])}
        entry = medians if name in ("framewise_sdr", "bss_sdr") else {"sdr": _with_nan(score["overall"])}
        layout["train" if is_train else "test"].append(entry | {"steps": step})
    with atomic_write(file.with_suffix(".pkl")) as out:
        pickle.dump(layout, out, protocol=4)


def _with_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nan(each) for key, each in value.items()}
    return math.nan if value is None else value
