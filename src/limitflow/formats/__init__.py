"""The files of other programs. Each model format is read into a `Specification`, and some are written."""
