"""Matching the data's column names to a model's sites."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches

from .errors import nearest
from .text import find_name, loose_form

# How alike, from 0 to 1, an extra name must be to an absent one to pass for a slip.
_SLIP = 0.7


def match_names(
    names: Sequence[Hashable],
    sites: Sequence[Hashable],
    ignored: Iterable[Hashable],
    partial: bool,
) -> tuple[list[int], list[int]]:
    """The position in ``names`` of each site, and the positions of the extra names.

    Spaces and Unicode form make no difference. If the data may be ``partial``, a site
    that it lacks has the position -1.
    """
    known = {*sites, *ignored}
    positions = {name: i for i, name in enumerate(names)}
    extra = [name for name in names if name not in known]
    for site in known - positions.keys() if extra else ():
        if (alike := find_name(site, extra)) >= 0:
            positions[site] = positions[extra.pop(alike)]
    absent = [site for site in sites if site not in positions]
    if partial and len(absent) < len(sites):
        spelt = {loose_form(site): site for site in absent}
        for name in extra if absent else ():
            if meant := get_close_matches(loose_form(name), spelt, 1, _SLIP):
                raise ValueError(
                    f"The data has the column {name!r}, and lacks the model's "
                    f"{spelt[meant[0]]!r}. Correct the name, or drop the column."
                )
    elif absent and (names or not partial):
        hint = f" Its nearest are {nearest(absent[0], extra)}." if extra else ""
        remedy = "To sum a column out, include it with every cell missing."
        if len(absent) > len(sites) / 2:
            remedy = "Check the reader's sep=, skiprows= or header=None."
        if isinstance(absent[0], str) and loose_form(absent[0]) in map(
            loose_form, extra
        ):
            remedy = "Names must match in case too."
        raise ValueError(
            f"The data lacks {len(absent)} of the model's columns: {absent}."
            f"{hint} {remedy}"
        )
    return [positions.get(site, -1) for site in sites], [positions[n] for n in extra]
