"""From the histograms that analysis.yaml names to a model for each signal point."""
