"""The p-values of a test: by the asymptotic formulae, or from toys."""
