"""GALE: Eq. 4, the paper's solver, a fast one, and the estimator."""
