"""The table of clips, the layouts it is read from, and packs."""
