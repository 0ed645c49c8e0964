"""The few batched contractions where the time goes.

Messages are C-ordered ``(size, rows)`` arrays of the tensors' dtype. NumPy's arrays
take compiled kernels, and a GPU's take their twins in ``portable`` and ``levelwise``.
"""

from .density import sandwich
from .device import all_to_host, beside, contiguous, on_device, resident, to_host
from .factor import isometry, principal
from .local import amplitude, message, outer, slope, squared, transform
from .portable import one_hot
from .program import Moments, Program, Step
from .rowwise import along_line, choose, pointwise_information, pull, tally
from .stepping import ascend
from .threads import serial_blas, share
from .whole import gradient_space, log_gradient, log_weights

__all__ = [
    "Moments",
    "Program",
    "Step",
    "all_to_host",
    "along_line",
    "amplitude",
    "ascend",
    "beside",
    "choose",
    "contiguous",
    "gradient_space",
    "isometry",
    "log_gradient",
    "log_weights",
    "message",
    "on_device",
    "one_hot",
    "outer",
    "pointwise_information",
    "principal",
    "pull",
    "resident",
    "sandwich",
    "serial_blas",
    "share",
    "slope",
    "squared",
    "tally",
    "to_host",
    "transform",
]
