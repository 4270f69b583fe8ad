"""Histograms from event trees."""
