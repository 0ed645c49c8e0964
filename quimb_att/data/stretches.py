"""A set or a range of a quantity's values, as stretches of ``x`` in its steps."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .parts import Parts
from .steps import Scale

# Beside a range, a value with no width weighs nothing. Beside another, its density.
_POINT = 1e-100
# A decimal over its step misses the whole number by this share, in single precision.
_ROUNDING = 2e-7

Stretch = tuple[float, float]
Read = Callable[[Any], np.ndarray]


def _in_steps(scale: Scale, values: np.ndarray) -> float:
    x = float(scale.exactly(values)[0])
    return round(x) if scale.decimals and abs(x - round(x)) <= _ROUNDING * abs(x) else x


def of_value(scale: Scale, read: Read, value: Any) -> Stretch:
    """One step, or a stretch of no length for a number that is not on one."""
    values = read(value)
    x = float(scale.counted(values)[0]) if scale.clock else _in_steps(scale, values)
    return (x - 0.5, x + 0.5) if scale.step and x == round(x) else (x, x)


def of_range(scale: Scale, read: Read, site: Hashable, low: Any, high: Any) -> Stretch:
    """The values from ``low`` to ``high``, either of which may be open."""
    first = -math.inf if low in (None, -math.inf) else _in_steps(scale, read(low))
    last = math.inf if high in (None, math.inf) else _in_steps(scale, read(high))
    if scale.clock in ("date", "datetime") and isinstance(high, str):
        # As in pandas, a day or a month that is written out is included whole.
        period = np.array([high.strip()], "M8")
        after = (period.view(np.int64) + 1).view(period.dtype).astype("M8[us]")
        last = float(scale.counted(after.view(np.int64) - 1)[0])
    if first > last:
        raise ValueError(
            f"The range for site {site!r} runs backwards: {low} to {high}."
        )
    if first == last and not scale.step:
        return first, first
    return scale.around(first, last)


@dataclass(frozen=True)
class Stretches:
    """``spans`` in order of their starts. They may overlap."""

    scale: Scale
    spans: tuple[Stretch, ...]

    @classmethod
    def of(cls, scale: Scale, spans: Iterable[Stretch]) -> Stretches:
        return cls(scale, tuple(sorted(set(spans))))

    def _is_point(self, low: float, high: float) -> bool:
        # A range between two steps has no length either, but holds no value.
        return low == high and not (self.scale.step and low % 1 == 0.5)

    def hold(self, x: np.ndarray) -> np.ndarray:
        """Whether each of these counted values is inside."""
        spans = np.array(self.spans)
        if self.scale.step:
            points = [self._is_point(*span) for span in self.spans]
            spans[points] = np.rint(spans[points])
            spans = spans[np.argsort(spans[:, 0])]
        last = np.searchsorted(spans[:, 0], x, side="right") - 1
        return (last >= 0) & (x <= np.maximum.accumulate(spans[:, 1])[last])

    def miss(self, low: float, high: float) -> bool:
        """Whether there are some, and none meets ``low`` to ``high``."""
        return bool(self.spans) and all(a > high or b < low for a, b in self.spans)

    def cut(
        self, parts: Parts, at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    ) -> Parts:
        """What they leave of ``parts``. ``at(x)`` is a state and a log-density."""
        found, reached = [parts.between(0, 0)], -math.inf
        for low, high in self.spans:
            if not self._is_point(low, high):
                found.append(parts.between(max(low, reached), high))
            elif low >= reached:
                own = parts.taking((parts.starts == low) & (parts.widths == 0))
                states, logs = at(x := np.array([low]))
                point = Parts(x, 0 * x, states, np.exp(logs) * _POINT)
                found.append(own if len(own.starts) else point)
            reached = max(reached, high)
        return Parts.joined(found)
