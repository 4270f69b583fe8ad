"""Posteriors, with the nuisance parameters integrated out."""
