"""The engine as an optimiser for scripts that are written for pyhf."""
