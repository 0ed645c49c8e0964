"""The local solver, sweeps and whole-tree refinement."""
