"""Likelihood, marginals, sampling and mutual information."""
