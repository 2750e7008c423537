import numpy as np
import pytest
from helpers import write_wav

import wavefeed as wf
from wavefeed.loader import placement
from wavefeed.loader.loader import feed_of


@pytest.mark.parametrize(
    ("cores", "ranks", "limit", "options", "expected"),
    [
        (4, 1, "1000", {"batch_size": 2}, 4),
        (64, 1, "max", {"batch_size": 1}, 64),
        (64, 4, "max", {"batch_size": 1}, 16),
        (64, 1, "1600000000", {"batch_size": 5}, 20),  # A quarter of it, at 2 MB for each of 10 seconds.
        (64, 2, "1600000000", {"batch_seconds": 10}, 10),
        (64, 1, "1600000000", {"batch_seconds": 1000}, 8),
    ],
)
def test_threads_follow_the_cores_and_the_memory(tmp_path, monkeypatch, cores, ranks, limit, options, expected):
    (tmp_path / "memory.max").write_text(limit + "\n")
    monkeypatch.setattr(placement, "_MEMORY_LIMIT_FILES", [tmp_path / "memory.max"])
    monkeypatch.setattr(placement, "usable_cores", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    task = wf.Speech(write_wav(tmp_path / "a.wav", np.zeros(32000), 16000), features=None, text=None)
    assert feed_of(wf.Loader(task, **options)).threads == expected
