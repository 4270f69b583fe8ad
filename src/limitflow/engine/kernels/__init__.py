"""The compiled likelihood and minimiser. docs/minimiser.md derives the method, with the names used here.

Every kernel takes `model`, which never changes, and `work`, the memory of one thread. The *objective* is
half the deviance. Its Poisson *terms* are the bins, and then the constraints whose datum is a count.
"""
