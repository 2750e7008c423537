"""The largest sizes that we take. They lie well above real use, and keep a slip from filling the memory."""

MOST_RATE_HZ = 1_536_000
MOST_CHANNELS = 256
MOST_FLOAT32 = (2 - 2**-23) * 2**127
MOST_ARRAY_BYTES = 32 << 30
MOST_SPEC_CHARACTERS = 20_000
MOST_STRETCH = 10_000  # Of a chain's effects together, in either direction.
MOST_PIECES = 1024  # Of one part in a mix, or of all in a concatenation.
MOST_RESPONSE_SECONDS = 60
MOST_FIXED_TOKENS = 1 << 20
MOST_OF_OTHERS = 2**63 - 1  # For options that only bound or count something, where `sys.maxsize` means no bound.

# By the option's name, wherever it is taken. docs/limits.md lists them.
MOST: dict[str, float] = {
    **dict.fromkeys(("rate", "input_rate", "sample_rate", "roll_rate"), MOST_RATE_HZ),
    "channels": MOST_CHANNELS,
    "seconds": 6 * 3600,
    "hop_seconds": 10**12,
    **dict.fromkeys(("n_fft", "hop"), 1 << 17),
    **dict.fromkeys(("mels", "cqt", "bins_per_octave", "stack"), 2048),
    **dict.fromkeys(("layers", "views", "threads"), 1024),
    **dict.fromkeys(
        ("rolls", "frames_per_step", "group_size", "lanes", "world_size", "time_bins", "oversample"), 1 << 20
    ),
    "segment": 1 << 28,
}
