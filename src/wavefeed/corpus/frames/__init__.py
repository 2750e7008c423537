"""Arrays in time for each row: codes, latents, F0, cluster labels."""
