"""What a reviewer asks about a fit."""
