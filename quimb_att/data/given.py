"""Evidence as users give it: for each site a value, a set of values or a range."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .binned import Interval
from .cells import is_missing
from .column import Column, Event
from .errors import show
from .schema import Schema
from .tables import as_value

_COLLECTIONS = set | frozenset | list | range | tuple


def _event(site: Hashable, value: Any, column: Column) -> Event | None:
    """The set or range that ``value`` stands for, or None if it is one value."""
    if isinstance(value, slice):
        if value.step is not None:
            raise ValueError(
                f"The range for site {site!r} cannot have a step: use a set."
            )
        ends = (value.start, value.stop)
        low, high = (None if end is None else as_value(site, end) for end in ends)
        return Event(ranges=((low, high),))
    if isinstance(value, Interval):
        return Event((value,))
    if isinstance(value, tuple) and value in column.labels():
        return None
    if column.is_quantity and (
        (isinstance(value, tuple) and len(value) == 2) or hasattr(value, "closed")
    ):
        raise ValueError(
            f"The evidence for site {site!r} is {show(value)}. Write slice(low, high) "
            "for a range with both ends, or {a, b} for either of two values."
        )
    if column.is_period(value):
        value = [value]
    if not isinstance(value, _COLLECTIONS) and len(getattr(value, "shape", ())) != 1:
        return None
    members = [None if is_missing(v) else as_value(site, v) for v in value]
    periods = {v: (v, v) for v in members if column.is_period(v)}
    values = (v for v in dict.fromkeys(members) if v not in periods)
    return Event(tuple(values), tuple(periods.values()))


@dataclass(frozen=True, eq=False)
class Given:
    """Evidence in terms of states.

    Attributes
    ----------
    values, states : dict
        By position, each single value and its state.
    masks : dict
        By position, the probability that each state gives to a set or a range.
    schema : Schema
        The schema whose columns hold only the values that those allow.
    """

    values: dict[int, Hashable]
    states: dict[int, int]
    masks: dict[int, np.ndarray]
    schema: Schema

    @classmethod
    def read(
        cls, schema: Schema, given: Any, as_sets: bool = False, far: bool = False
    ) -> Given:
        """Check a mapping from sites to evidence.

        With ``as_sets``, one value is a set too. With ``far``, evidence may lie far
        outside what training showed.
        """
        if given is None:
            return cls({}, {}, {}, schema)
        if not hasattr(given, "keys"):
            raise TypeError(f"given must map sites to values, not be {show(given)}.")
        events, values = cls._events(schema, dict(given))
        named = [v for e in events.values() for v in (*e.values, *sum(e.ranges, ()))]
        read = schema.reading({*named, *values.values()} - {None})
        if as_sets:
            events, values = events | {i: Event((v,)) for i, v in values.items()}, {}
        sites, columns, masks, states = schema.sites, list(schema.columns), {}, {}
        for i, value in values.items():
            states[i] = read[i].state(sites[i], value)
            read[i].refuse_far(sites[i], Event((value,)))
        for i, event in events.items():
            masks[i], within = read[i].within(sites[i], event)
            columns[i] = within if read[i] is columns[i] else columns[i]
            if not far:
                read[i].refuse_far(sites[i], event)
        return cls(
            values,
            states,
            masks,
            replace(schema, columns=tuple(columns)) if masks else schema,
        )

    @staticmethod
    def _events(
        schema: Schema, given: Mapping[Any, Any]
    ) -> tuple[dict[int, Event], dict[int, Hashable]]:
        events, values = {}, {}
        for site, value in given.items():
            position = schema.position(site)
            column = schema.columns[position]
            if position in events or position in values:
                raise ValueError(f"given names the site {site!r} twice.")
            if (event := _event(site, value, column)) is not None:
                events[position] = event
            elif is_missing(value):
                events[position] = Event((None,))
            else:
                values[position] = as_value(site, value)
            named = events.get(position, Event()).values
            if None in named and not column.holes_are_values:
                raise ValueError(
                    f"The value for site {site!r} is missing: leave the site out, or "
                    "make holes values with from_data(missing='value')."
                )
        return events, values
