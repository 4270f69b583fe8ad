"""ROOT's histogram files, and what its two model formats share."""
