"""The known layouts, one module each."""

from wavefeed.corpus.layout import Layout
from wavefeed.corpus.layouts.commonvoice import CommonVoice
from wavefeed.corpus.layouts.exported import ExportedFeatures
from wavefeed.corpus.layouts.filelist import Filelist
from wavefeed.corpus.layouts.folder import Folder
from wavefeed.corpus.layouts.hdf5 import Hdf5
from wavefeed.corpus.layouts.kaldi import Kaldi
from wavefeed.corpus.layouts.lhotse import Lhotse
from wavefeed.corpus.layouts.ljspeech import LJSpeech
from wavefeed.corpus.layouts.midi import Maestro, MidiFolder
from wavefeed.corpus.layouts.musdb import Musdb
from wavefeed.corpus.layouts.parquet import Parquet
from wavefeed.corpus.layouts.sdb import SampleDatabase
from wavefeed.corpus.layouts.stems import StemFolders, TrackFolders
from wavefeed.corpus.layouts.table import DeepSpeech, NeMo, Table
from wavefeed.corpus.layouts.transcribed import LibriSpeech, LibriTTS, Sidecars, Vctk
from wavefeed.corpus.layouts.webdataset import WebDataset

# From the most general to the most particular: the last that recognises a path reads it, so users' layouts come first.
LAYOUTS: dict[str, Layout] = {
    layout.name: layout
    for layout in (
        Folder(),
        Sidecars(),
        LibriTTS(),
        Vctk(),
        LibriSpeech(),
        WebDataset(),
        StemFolders(),
        TrackFolders(),
        Musdb(),
        Hdf5(),
        MidiFolder(),
        Parquet(),
        SampleDatabase(),
        Filelist(),
        LJSpeech(),
        DeepSpeech(),
        NeMo(),
        Table(),
        Maestro(),
        Kaldi(),
        Lhotse(),
        CommonVoice(),
        ExportedFeatures(),
    )
}
