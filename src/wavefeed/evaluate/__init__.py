"""Running a separation model over whole tracks, and scoring it."""
