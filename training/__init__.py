"""Fitting ensembles and compiling them for the runtime."""
