"""Topology, starting structures, canonical form and moves."""
