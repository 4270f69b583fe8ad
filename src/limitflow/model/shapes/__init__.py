"""Functions of a channel's axis, integrated over its bins."""
