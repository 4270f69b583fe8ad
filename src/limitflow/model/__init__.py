"""The typed model, which every reader produces, and its flat arrays, which the engine consumes."""
