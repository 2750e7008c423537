"""Audio that is made of several sounds: mixed, joined, or heard in a room."""
