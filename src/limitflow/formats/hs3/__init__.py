"""HS3, the JSON format of RooFit."""
