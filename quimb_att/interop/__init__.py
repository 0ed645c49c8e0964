"""The tree as a quimb vector: its methods, gates, and other forms of it."""
