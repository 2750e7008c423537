"""Our decoder of MP3: Layer III of MPEG-1, 2 and 2.5. `decoder.py` explains it."""
