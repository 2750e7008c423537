"""For each of our columns, the names that others give it. The first that a manifest has is taken."""

ALIASES = {
    "path": (
        *("wav_filename", "audio_filepath", "path", "audio_path", "file_path", "filepath", "wav_path", "audio_file"),
        *("wav_file", "file_name", "filename", "audio", "wav", "file"),
    ),
    "text": ("text", "transcript", "transcription", "sentence", "normalized_text", "txt"),
    "speaker": ("speaker", "speaker_id", "speaker_name", "spk_id", "client_id"),
    "id": ("id", "utt_id", "utterance_id"),
    "start": ("offset", "start", "start_time"),
    "end": ("end", "end_time", "stop"),
    "duration": ("duration",),
}
