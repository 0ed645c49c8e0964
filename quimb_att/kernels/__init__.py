"""The few batched contractions where the time goes.

A message is a C-ordered ``(size, rows)`` array of the tensors' dtype. Each kernel is
compiled for NumPy's arrays in ``cpu``, and is an array expression for any other
backend's in ``portable``.
"""

from collections.abc import Callable

import numpy as np

from ..backends import full_precision
from .compiling import COMPILED
from .cpu import density, factor, isometry_step, leaf, one_tensor, rowwise, tree_pass
from .cpu.grafting import regraft_each
from .cpu.rowwise import tally
from .cpu.sampler import Tour, sample
from .portable import one_tensor as portable
from .portable import tree_pass as portable_pass
from .portable.one_tensor import inner, one_hot
from .program import Moments, Program, Step, size_class
from .routes import Routes
from .threads import map_threads, serial_blas


def _either[**Arguments, Result](
    compiled: Callable[Arguments, Result],
    expression: Callable[..., Result],
    only: str = "",
) -> Callable[Arguments, Result]:
    """A kernel that takes the form which suits its first argument.

    The compiled form may be ``only`` for the dtypes with these characters.
    """

    def dispatch(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        first = args[0]
        if type(first) is np.ndarray and (not only or first.dtype.char in only):
            return compiled(*args, **kwargs)
        with full_precision(first):
            return expression(*args, **kwargs)

    return dispatch if COMPILED else expression


message = _either(one_tensor.message, portable.message)
amplitude = _either(one_tensor.amplitude, portable.amplitude)
squared = _either(one_tensor.squared, portable.squared)
outer = _either(one_tensor.outer, portable.outer)
slope = _either(one_tensor.slope, portable.slope)
look_up = _either(leaf.look_up, portable.look_up)
leaf_amplitude = _either(leaf.leaf_amplitude, portable.leaf_amplitude)
leaf_outer = _either(leaf.leaf_outer, portable.leaf_outer)
sandwich = _either(density.sandwich, portable.sandwich)
to_unit_trace = _either(density.to_unit_trace, portable.to_unit_trace)
over_amplitudes = _either(rowwise.over_amplitudes, portable.over_amplitudes)
along_line = _either(rowwise.along_line, portable.along_line, only="fF")
choose = _either(rowwise.choose, portable.choose)
pointwise_information = _either(
    one_tensor.pointwise_information, portable.pointwise_information
)
blend = _either(factor.blend, portable.blend)
eigenvalues = _either(factor.eigenvalues, portable.eigenvalues)
isometry = _either(factor.isometry, portable.isometry)
principal = _either(factor.principal, portable.principal)
log_weights = _either(tree_pass.log_weights, portable_pass.log_weights)
gradient_space = _either(tree_pass.gradient_space, portable_pass.gradient_space)
log_gradient = _either(tree_pass.log_gradient, portable_pass.log_gradient)
step_isometries = _either(isometry_step.step_isometries, portable_pass.step_isometries)

__all__ = [
    "COMPILED",
    "Moments",
    "Program",
    "Routes",
    "Step",
    "Tour",
    "inner",
    "map_threads",
    "one_hot",
    "regraft_each",
    "sample",
    "serial_blas",
    "size_class",
    "tally",
]
