"""Runners that take estimators through folds, and the plain controls to set beside them.

A notebook says what is compared and draws the conclusion. Nothing here knows of a paper's table or claim.
"""
