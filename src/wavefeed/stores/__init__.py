"""Where samples lie, and how they are fetched."""
