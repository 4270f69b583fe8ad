"""Samples that are functions of the channel's axis."""
