"""Born machines on adaptive tensor trees, for quimb."""
