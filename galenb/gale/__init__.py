"""GALE: Eq. 4, the paper's solver, a fast one, and the estimator.

To follow the paper, read `objective` (Eq. 4), `reweighting` (Algorithm 1) and `paper` (Algorithm 3).

The default solver is ours, and has two stages. First W0 is learned: `shared` solves a problem in W0 alone, and
`proposals` chooses among its answers. Then `local` finds each W_i, in the few `coordinates` that matter for that
subject, with the compiled `kernel`.

`estimator` puts either solver behind scikit-learn's interface, and `path` fits many settings of γ at once.
"""
