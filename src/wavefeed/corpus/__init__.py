"""The table of clips: opening, filtering, splitting and joining."""
