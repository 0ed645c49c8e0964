"""What a tree must do differently from quimb's site-based vector networks."""

from __future__ import annotations

import quimb.tensor as qtn


class TreeVector(qtn.TensorNetworkGenVector):
    """A vector network whose inner tensors may carry no site."""
