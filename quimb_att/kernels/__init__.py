"""The few batched contractions where the time goes.

Messages are C-ordered ``(size, rows)`` arrays of the tensors' dtype.
"""

from .density import sandwich
from .factor import isometry, principal
from .local import amplitude, message, one_hot, outer, squared
from .rowwise import along_line, choose, pointwise_information, pull
from .stepping import Moments, ascend
from .threads import serial_blas, share
from .whole import Program, Step, gradient_space, log_gradient, log_weights

__all__ = [
    "Moments",
    "Program",
    "Step",
    "along_line",
    "amplitude",
    "ascend",
    "choose",
    "gradient_space",
    "isometry",
    "log_gradient",
    "log_weights",
    "message",
    "one_hot",
    "outer",
    "pointwise_information",
    "principal",
    "pull",
    "sandwich",
    "serial_blas",
    "share",
    "squared",
]
