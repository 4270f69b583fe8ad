"""Every result, as a frozen dataclass that goes to JSON and back. Nothing here computes."""
