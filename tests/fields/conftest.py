import numpy as np
import pyarrow as pa
import pytest
from helpers import noise, write_wav

import wavefeed as wf

CLIPS = 24


@pytest.fixture(scope="session")
def talks(tmp_path_factory):
    """Clips of noise at 8 kHz by four speakers. Each has three words, and lists none to two other clips."""
    folder, rows = tmp_path_factory.mktemp("talks"), range(CLIPS)
    lengths = np.random.default_rng(0).integers(2400, 6000, CLIPS)
    table = {
        "id": [f"c{row}" for row in rows],
        "path": [str(write_wav(folder / f"c{row}.wav", noise(lengths[row], row), 8000)) for row in rows],
        "text": [f"clip {'ab' * (row % 3)}".strip() for row in rows],
        "speaker": [f"s{row % 4}" for row in rows],
        "quality": [float(row % 3) for row in rows],
        "vector": [[float(row), 0.5] + [1.0] * (row % 2) for row in rows],
        "next": [f"c{(row + 1) % CLIPS}" for row in rows],
        "others": [[f"c{(row + step) % CLIPS}" for step in range(1, 1 + row % 3)] for row in rows],
    }
    words = (f"c{row} 1 {0.02 + 0.09 * at:.2f} 0.05 {word}\n" for row in rows for at, word in enumerate("abc"))
    (folder / "words.ctm").write_text("".join(words))
    return wf.Corpus.open(pa.table(table)).with_events("words", folder / "words.ctm")
