"""The command, recipes, export, preview, scan and the demo."""
