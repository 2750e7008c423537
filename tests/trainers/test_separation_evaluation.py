import csv
import json
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
import torch
from helpers import FIXTURES, refused, write_tracks, write_wav
from lightning.pytorch.loggers import CSVLogger

import wavefeed as wf
from wavefeed.lightning import SeparationEvaluation

EXAMPLE = Path(__file__).parents[2] / "examples/train_separator.py"
STEMS = ["vocals", "accompaniment"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


class Gain(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.Conv1d(2, 2, 1, bias=False)

    def training_step(self, batch):
        return (self.model(batch["mixture"]) - batch["vocals"]).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


class Recorder(lightning.Callback):
    def __init__(self, crash_at=None):
        self.crash_at, self.batches = crash_at, {}

    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_step == self.crash_at:
            raise InterruptedError
        self.batches[trainer.global_step] = batch["mixture"].numpy().tobytes()


def fit(folder, callback, **options):
    loader = wf.Loader(wf.Mixtures(folder / "songs", stems=["vocals", "bass"], seconds=0.1), batch_size=2, device="cpu")
    options |= {"default_root_dir": folder, "enable_checkpointing": False, "logger": CSVLogger(folder)}
    lightning.Trainer(callbacks=[callback], accelerator="cpu", **options).fit(module := Gain(), loader)
    return module


def statistics(folder):
    return [json.loads(line) for line in (folder / "statistics.jsonl").read_text().splitlines()]


def test_scores_reach_the_logger_and_outlive_a_restart(tmp_path):
    """The statistics start from a file of format version 1."""
    write_tracks(tmp_path / "songs", [4000, 3000], ["vocals", "bass"])
    shutil.copyfile(FIXTURES / "statistics-v1.jsonl", tmp_path / "statistics.jsonl")
    callback = SeparationEvaluation(
        tmp_path / "songs", stems=["vocals"], segment=999, every_n_steps=3, bytesep_files=True
    )
    module = fit(tmp_path, callback, max_steps=6, accumulate_grad_batches=2)
    assert [entry["step"] for entry in statistics(tmp_path)] == [99, 0, 3, 6]
    expected = wf.score(wf.Separator(module.model, segment=999), tmp_path / "songs", stems=["vocals"])
    assert statistics(tmp_path)[-1]["scores"] == callback.scores == expected
    logged = list(csv.DictReader(next(tmp_path.rglob("metrics.csv")).read_text().splitlines()))
    assert float(logged[2]["val/sdr/vocals"]) == float(logged[2]["val/sdr"]) == expected["sdr"]["overall"]
    layout = pickle.loads((tmp_path / "statistics.pkl").read_bytes())
    assert layout["test"][-2:] == [{"sdr": expected["sdr"]["overall"], "steps": 6}, {"sdr": 1.5, "steps": 99}]


def test_bytesep_s_folders(tmp_path):
    audio = tmp_path / "evaluation_audios/task/test"
    (tmp_path / "run.yaml").write_text(
        "task_name: task\nevaluate: {segment_seconds: 0.2}\ntrain: {input_source_types: [vocals, bass], channels: 2,\n"
        "  target_source_types: [vocals], sample_rate: 8000, evaluate_step_frequency: 2, save_step_frequency: 4}"
    )
    (audio / "mixture").mkdir(parents=True)
    with refused("test", "holds no"):
        SeparationEvaluation.from_bytesep(tmp_path / "run.yaml", tmp_path)
    samples = write_tracks(tmp_path / "songs", [4000], ["vocals", "bass"])
    write_wav(audio / "mixture/0000.wav", sum(samples.values()), 8000)
    with refused("no stem 'vocals'"):
        SeparationEvaluation.from_bytesep(tmp_path / "run.yaml", tmp_path)
    write_wav(audio / "vocals/0000.wav", samples["t0/vocals"], 8000)
    run = "task/train/config=run,gpus=1"
    (tmp_path / "statistics" / run).mkdir(parents=True)
    (tmp_path / "statistics" / run / "statistics.pkl").write_text("from bytesep")
    module = fit(tmp_path, SeparationEvaluation.from_bytesep(tmp_path / "run.yaml", tmp_path), max_steps=4)
    saved = torch.load(tmp_path / "checkpoints" / run / "step=4.pth")
    assert (saved["step"], saved["model"]["weight"].tolist()) == (4, module.model.weight.tolist())
    assert [entry["step"] for entry in statistics(tmp_path / "statistics" / run)] == [0, 2, 4]
    assert next(tmp_path.rglob("statistics_earlier*")).read_text() == "from bytesep"


@pytest.mark.slow
def test_the_example_beats_the_mixture_on_held_out_speakers_and_noises(shared, tmp_path, capsys):
    sources = [str(shared / "data" / name) for name in ("librispeech", "noise/background")]
    runpy.run_path(str(EXAMPLE.with_name("make_noisy_speech.py")))["main"]([*sources, str(tmp_path / "noisy")])
    runpy.run_path(str(EXAMPLE))["main"]([str(tmp_path / "noisy"), str(tmp_path), "--epochs=3", "--stems=speech,noise"])
    assert float(re.search(r"si_sdri on the test tracks: speech (\S+) dB", capsys.readouterr().out)[1]) > 1
    entries = statistics(tmp_path)[1:]
    assert all(track.startswith("valid") for track in entries[0]["scores"]["sdr"]["tracks"])
    best = torch.load(tmp_path / "best.ckpt")["global_step"]
    assert best == max(entries, key=lambda entry: entry["scores"]["si_sdri"]["overall"])["step"]


@pytest.fixture
def small_run(tmp_path):
    for split in ("train", "valid", "test"):
        write_tracks(tmp_path / "songs" / split, [30000] * 3, rate=22050, channels=1)
    for track in list((tmp_path / "songs/train").iterdir()):
        track.rename(track.with_name(f"other-{track.name}"))
    return lambda out: [
        str(tmp_path / "songs"),
        str(tmp_path / out),
        "--epochs=3",
        "--batches-per-epoch=4",
        "--every=2",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("crash_at", [4, 7], ids=["at an epoch's end", "in mid-epoch"])
def test_the_example_resumes_with_the_same_batches(small_run, crash_at):
    main, whole = runpy.run_path(str(EXAMPLE))["main"], Recorder()
    main(small_run("whole"), [whole])
    with pytest.raises(InterruptedError):
        main(small_run("broken"), [Recorder(crash_at)])
    with pytest.raises(InterruptedError):
        main(small_run("broken"), [resumed := Recorder(11)])
    resumed.crash_at = None
    main(small_run("broken"), [resumed])
    best = [torch.load(Path(small_run(run)[1], "best.ckpt"))["global_step"] for run in ("whole", "broken")]
    assert best[0] == best[1]
    assert resumed.batches == {step: whole.batches[step] for step in range(crash_at // 2 * 2, 12)}


@pytest.mark.slow
def test_the_example_runs_as_two_processes(small_run, tmp_path):
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, EXAMPLE, *small_run("out"), "--devices=2"], env=os.environ | loopback, check=True, timeout=300
    )
    assert [entry["step"] for entry in statistics(tmp_path / "out")] == [0, 2, 4, 6]
    model = runpy.run_path(str(EXAMPLE))["MaskNetwork"].load_from_checkpoint(tmp_path / "out/checkpoints/step=6.ckpt")
    alone = wf.score(wf.Separator(model, segment=220500), tmp_path / "songs/valid", stems=STEMS)["sdr"]["tracks"]
    for track, scores in statistics(tmp_path / "out")[-1]["scores"]["sdr"]["tracks"].items():
        assert scores == pytest.approx(alone.pop(track), abs=1e-4)
    assert not alone


def test_the_callback_takes_functions_and_missing_stems(tmp_path):
    write_tracks(tmp_path / "songs", [4000, 3000], ["vocals", "bass"])
    write_tracks(tmp_path / "valid", [4000, 3000], ["vocals", "bass", "drums"])
    (tmp_path / "valid/t1/vocals.wav").unlink()

    def closeness(reference, estimate, rate):
        return -abs(reference - estimate).mean()

    options = {"stems": ["vocals"], "metric": ["si_sdri", closeness], "missing": "silence", "permute": True}
    callback = SeparationEvaluation(tmp_path / "valid", segment=999, every_n_steps=1, bytesep_files=True, **options)
    expected = wf.score(
        wf.Separator(fit(tmp_path, callback, max_steps=1).model, segment=999), tmp_path / "valid", **options
    )
    for name in ("si_sdri", "closeness"):
        assert statistics(tmp_path)[-1]["scores"][name]["overall"] == expected[name]["overall"]
        assert [each["track"] for each in callback.scores[name]["left_out"]] == ["t1"]
