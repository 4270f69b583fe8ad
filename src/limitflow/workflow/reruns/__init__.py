"""The bookkeeping that makes a rerun equal a fresh run."""
