"""Measures, the faults that they show, changed copies, and the page."""

import itertools
import shutil

import numpy as np
import pyarrow.compute as pc
import pyloudnorm
import pytest
import soxr
from browser import new_tab
from helpers import encode, noise, refused, write_texts, write_wav

import wavefeed as wf

RATE = 16000


@pytest.fixture(scope="module")
def real(shared):
    """Speech and music in pieces of 3 s that do not overlap, each with its rate."""
    places = ["ljspeech", "librispeech", "stems/musdb18_wav", "stems/babyslakh_16k"]
    pieces = []
    for corpus in (wf.Corpus.open(shared / "data" / place, split="all") for place in places):
        for row, clip in enumerate(corpus.table.to_pylist()):
            if clip.get("stem") in (None, "mixture", "mix"):
                samples, size = corpus.audio(row).mean(axis=0), 3 * clip["rate"]
                pieces += [(samples[at : at + size], clip["rate"]) for at in range(0, len(samples) - size, size)]
    return [(0.7 * samples / np.abs(samples).max(), rate) for samples, rate in pieces]


def found(result):
    return {(each["id"], each["kind"]) for each in result["problems"]}


def test_measures_agree_with_pyloudnorm_and_numpy(shared, tmp_path):
    corpus = wf.Corpus.open([shared / "data/ljspeech", shared / "data/stems/musdb18_wav"], split="all")
    table = corpus.measure().table
    for row, clip in enumerate(table.to_pylist()):
        samples = corpus.audio(row).astype(float)
        assert clip["lufs"] == pytest.approx(pyloudnorm.Meter(clip["rate"]).integrated_loudness(samples.T), abs=0.3)
        assert clip["peak_dbfs"] == pytest.approx(20 * np.log10(np.abs(samples).max()), abs=1e-4)
        assert clip["dc"] == pytest.approx(max(samples.mean(axis=1), key=abs), abs=1e-6)
        expected = pytest.approx(np.corrcoef(samples)[0, 1], abs=1e-4) if len(samples) > 1 else None
        assert clip["channel_correlation"] == expected
    for _ in range(2):
        assert corpus.measure(tmp_path / "kept").table.to_pylist() == table.to_pylist()


def test_a_long_clip_is_measured_in_pieces(tmp_path):
    samples = np.r_[noise(70 * 8000, level=0.02), np.zeros(35 * 8000), noise(35 * 8000, 1, 0.2)]
    write_wav(tmp_path / "a.wav", samples, 8000)
    write_wav(tmp_path / "b.wav", np.zeros(100), 8000)
    long, short = wf.Corpus.open(tmp_path).measure().table.to_pylist()
    assert long["lufs"] == pytest.approx(pyloudnorm.Meter(8000).integrated_loudness(samples), abs=0.3)
    assert (long["silent_share"], long["bandwidth_hz"], long["clipped_share"]) == (0.25, 4000, 0)
    assert (short["lufs"], short["peak_dbfs"], short["silent_share"]) == (-70, -150, 1)


def test_measuring_skips_only_on_request(tmp_path):
    write_wav(tmp_path / "a.wav", np.full(900, np.nan), subtype="FLOAT")
    write_wav(tmp_path / "b.wav", noise(900))
    with refused("a.wav"):
        wf.Corpus.open(tmp_path).measure()
    corpus = wf.Corpus.open(tmp_path, on_error="skip").measure().filter(pc.field("lufs") > -40)
    assert (corpus.table["id"].to_pylist(), [each.id for each in corpus.problems]) == (["b"], ["a"])


def test_each_planted_fault_is_named_and_good_speech_has_none(real, command, tmp_path):
    speech = (soxr.resample(samples, rate, RATE) for samples, rate in real)
    faults = {
        "upsampled": lambda x: soxr.resample(soxr.resample(x, RATE, 8000), 8000, RATE),
        "quiet": lambda x: x / 100,
        "mostly_silent": lambda x: np.r_[x, np.zeros(5 * len(x))],
        "once_clipped": lambda x: x.clip(-0.2, 0.2),
        "clipped": lambda x: (5 * x).clip(-1, 1),
        "dc": lambda x: x + 0.05,
        "dead_channel": lambda x: np.stack([x, 0 * x]),
        "duplicated_channels": lambda x: np.stack([x, x]),
    }
    for name, fault in faults.items():
        write_wav(tmp_path / f"in/{name}.wav", fault(next(speech)), RATE)
    for number, samples in enumerate(itertools.islice(speech, 60)):
        write_wav(tmp_path / f"in/{number}.wav", samples, RATE)
    assert found(command("scan", "in")) == {(name, name) for name in faults}


def test_changed_copies_are_found_and_no_others(real, command, tmp_path):
    changes = {
        "gain.wav": lambda file, x, rate: write_wav(file, 0.2 * x, rate),
        "8k.wav": lambda file, x, rate: write_wav(file, soxr.resample(x, rate, 8000), 8000),
        "48k.wav": lambda file, x, rate: write_wav(file, soxr.resample(x, rate, 48000), 48000),
        "64k.mp3": lambda file, x, rate: encode(file, x, rate, "libmp3lame", {"write_xing": "0"}, bit_rate=64000),
        "32k.opus": lambda file, x, rate: encode(file, soxr.resample(x, rate, 48000), 48000, "libopus", bit_rate=32000),
    }
    (tmp_path / "in/test").mkdir(parents=True)
    for number, (samples, rate) in enumerate(real):
        write_wav(tmp_path / f"in/train/{number}.wav", samples, rate)
    planted = {name: range(place, len(real), len(changes)) for place, name in enumerate(changes)}
    for name, numbers in planted.items():
        for number in numbers:
            changes[name](tmp_path / f"in/test/{number}-{name}", *real[number])
    problems = command("scan", "in", status=1)["problems"]
    pairs = [each for each in problems if each["kind"] in ("shared_audio", "duplicate_audio")]
    numbers = [int(each["id"].removeprefix("train/")) for each in pairs]
    assert all(f" as test/{number}-" in each["cause"] for number, each in zip(numbers, pairs, strict=True))
    assert len(real) > 70
    for name, own in planted.items():
        assert len(set(own) & set(numbers)) >= 0.95 * len(own), name


def test_faults_of_labels(command, tmp_path):
    rows = ["dog,train", "dog,train", "dog,test", "Dog,train", "cat,train", "cat,test", "owl,test", "cat,train"]
    for number in range(len(rows)):
        write_wav(tmp_path / f"{number}.wav", noise(9000, number % 7))
    write_texts(tmp_path, {"m.csv": "path,label,split\n" + "".join(f"{n}.wav,{row}\n" for n, row in enumerate(rows))})
    result = command("scan", "m.csv")
    assert result["classes"] == {"label": {"dog": 3, "cat": 3, "Dog": 1, "owl": 1}}
    kinds = {"3": "label_spelling", "6": "class_in_one_split", "7": "conflicting_labels"}
    assert found(result) == {*kinds.items(), ("7", "duplicate_audio")}


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_sorts_searches_and_plays_in_a_browser(command, tmp_path):
    hostile = "</script><img src=x onerror=document.title=1><!--"
    for number in range(60):
        write_wav(tmp_path / f"{number}.wav", noise(9000, number, 0.001 if number == 7 else 0.1 + number / 200))
    lines = [f"{number}.wav\t{hostile if number == 7 else 'dog'}" for number in range(60)]
    write_texts(tmp_path, {"m.tsv": "\n".join(["path\tlabel", *lines])})
    command("scan", "m.tsv", "--page", "scan.html")
    first_cells = (
        "[...document.querySelectorAll('#clips tr:nth-child(2) td')].slice(0, 3).map(each => each.textContent)"
    )
    sort = "[...document.querySelectorAll('th button')].find(each => each.textContent.startsWith('lufs')).click()"
    with new_tab() as tab:
        for width in (1280, 360):
            tab.open(tmp_path / "scan.html", width)
            tab.value(f"{sort} ?? 0")
            assert tab.value(first_cells) == ["7", "quiet", hostile]
            tab.value(f"{sort} ?? 0")
            assert tab.value(first_cells)[0] == "59"
            tab.value("search.value = 'QUIET img', search.dispatchEvent(new Event('input'))")
            assert tab.value("document.querySelector('#clips .pager').textContent") == "Previous1–1 of 1Next"
            playing = """new Promise(done => { const audio = document.querySelector('#findings audio');
                audio.oncanplay = () => done(audio.duration); audio.onerror = () => done(0); audio.load(); })"""
            assert tab.value(playing) == pytest.approx(9000 / 22050, abs=0.1)
            assert tab.value("[document.title, document.images.length]") == ["wavefeed scan", 0]
            assert tab.value("document.documentElement.scrollWidth") <= width
            assert not tab.seen("Log.entryAdded") + tab.seen("Runtime.exceptionThrown")
