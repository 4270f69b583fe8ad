"""Two-sided intervals and joint regions."""
