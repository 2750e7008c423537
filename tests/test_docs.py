import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, write_corpus, write_pieces, write_tracks, write_wav

import wavefeed as wf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "LJSpeech-1.1", range(5000, 25000, 1000))
    for split in ("train", "test"):
        write_tracks(tmp_path / "musdb18hq" / split, [32000])
    write_tracks(tmp_path / "extra", [32000])
    (tmp_path / "extra/t0").rename(tmp_path / "musdb18hq/train/Leaf - Summerghost")
    write_pieces(tmp_path / "midi", [300, 400])
    write_wav(tmp_path / "my-audio/take 1.wav", noise((2, 30000)), 44100)
    write_wav(tmp_path / "noise/hum.wav", noise(9000))
    for recipe in blocks(page, "yaml"):
        Path(recipe.split()[1]).write_text(recipe, "utf-8")  # The first line is a comment with the file's name.
    names = {"__name__": __name__}
    exec("\n".join(blocks(page, "python")), names)
    assert names["wf"] is wf


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/*/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        content = (page.parent / (name or page.name)).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", content, re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_options_that_other_tools_map_to_exist():
    ours = re.findall(r"^\|.*\|(.*)\|$", (ROOT / "docs/migrating.md").read_text("utf-8"), re.MULTILINE)
    calls = re.findall(r"`(Speech|Mixtures|Notes|Loader|Features|Text)\((.*?)\)`", "".join(ours))
    assert len(calls) > 20
    for name, arguments in calls:
        assert set(re.findall(r"(\w+)=", arguments)) <= set(inspect.signature(getattr(wf, name)).parameters)


def test_the_reference_has_every_public_name():
    assert set(wf.__all__) <= set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))


def test_docstring_examples_hold():
    modules = {inspect.getmodule(getattr(wf, name)) for name in wf.__all__}
    results = [doctest.testmod(module, extraglobs={"np": np}) for module in modules]
    assert sum(result.attempted for result in results) >= 4
    assert not any(result.failed for result in results)
