"""Signal points: reading any MODEL, storing it under workspaces/, and making each point ready to fit."""
