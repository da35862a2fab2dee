"""Learned distances for staging: DIML, its two rivals RCA and LMNN, and the features that they work on."""
