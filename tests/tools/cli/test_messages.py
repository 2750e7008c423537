import sys
from pathlib import Path

import pytest
from helpers import noise, refused, write_corpus, write_wav

import wavefeed as wf
from wavefeed.tools.cli.main import main

LISTS = {
    "missing.txt": "gone.wav|hello",
    "numbers.txt": "a.wav|7\na.wav|8",
    "headless.csv": "clip,words\na.wav,hello",
    "latin.txt": "a.wav|caf\xe9",
    "good.txt": "a.wav|hello",
}


@pytest.fixture
def lists(tmp_path):
    write_wav(tmp_path / "a.wav", noise(9000))
    for name, text in LISTS.items():
        (tmp_path / name).write_text(text, "cp1252")


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ("pack missing.txt out", "--audio-root. To leave bad items out, use --on-error skip."),
        ("scan numbers.txt", "--columns path=0,speaker=1,text=2"),
        ("scan headless.csv", "--columns path=name"),
        ("scan latin.txt", "--encoding cp1252"),
        ("scan good.txt --split dev", "leave --split out"),
        ("scan good.txt --text klingon", "Unknown --text 'klingon'"),
        ("pack good.txt out --on-error ignore", "Unknown --on-error 'ignore'"),
        ("pack good.txt out --rate 0", "--rate must be"),
        ("pack good.txt out --bitrate 9000", "--bitrate goes with"),
        ("export good.txt out --format mp3", "Unknown --format 'mp3'"),
    ],
)
def test_a_command_s_errors_give_its_flags(command, lists, arguments, flag):
    assert flag in command(*arguments.split(), status=1)
    with refused("audio_root=", 'on_error="skip".'):
        wf.Corpus.open("missing.txt")


def test_a_recipe_s_errors_give_its_keys(command, lists):
    Path("run.yaml").write_text("corpus: good.txt\nspeech: {rate: 0}\nloader: {batch_size: 1}")
    assert "run.yaml:2: rate must be" in command("export", "run.yaml", "out", status=1)


def test_a_terminal_gets_names_as_text(tmp_path, monkeypatch, capsys, caplog):
    name = "\x1b]0;title\x07\x9b2J\u202e\nwarning"
    write_wav(tmp_path / f"{name}.wav", 0 * noise(900))
    (tmp_path / f"{name}2.wav").write_text("junk")
    for arguments in (["scan"], ["pack", tmp_path / "x"], ["pack", tmp_path / f".{name}", "--on-error", "skip"]):
        monkeypatch.setattr(sys, "argv", ["wavefeed", arguments[0], str(tmp_path), *map(str, arguments[1:])])
        with pytest.raises(SystemExit):
            main()
        shown = "".join([*capsys.readouterr(), *caplog.messages])
        assert r"\x1b]0;title\x07\x9b2J\u202e\nwarning" in shown
        assert shown.replace("\n", "").isprintable()


def test_each_warning_comes_once(command, tmp_path, caplog):
    write_corpus(tmp_path / "in", [9000, 9000, 90000], rate=8000)
    speech = "{max_seconds: 8, features: {mels: 251, n_fft: 256, window: 256, normalize: corpus}}"
    Path("run.yaml").write_text(f"corpus: in\nspeech: {speech}\nloader: {{batch_size: 1}}")
    command("export", "run.yaml", "out")
    for start in ("Upsampling", "Left out 1 of 3 clips (1 clip over max_seconds)", "catch no bin"):
        assert sum(start in message for message in caplog.messages) == 1, start


def test_filter_says_what_to_pass_in_place_of_a_function(clips):
    with refused("no function", "pyarrow.compute.field", "a boolean for each row"):
        clips.filter(lambda row: True)
