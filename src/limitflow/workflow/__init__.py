"""analysis.yaml, and what happens when Snakemake runs it."""
