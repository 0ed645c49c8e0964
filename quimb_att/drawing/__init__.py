"""Pictures of a tree and of its training. Matplotlib is imported on use."""

from ..interop.export import centre_distances
from .charts import draw_history, draw_ranking
from .tree import draw_tree

__all__ = ["centre_distances", "draw_history", "draw_ranking", "draw_tree"]
