"""The trees that a run may start from."""
