"""What Python and NumPy expect of a node: operators, assignment, pickling, and helpful errors."""

from .arguments import checked_seed, new_leaf_data
from .array_node import ArrayNode
from .methods import ArrayMethods
from .migration import register_old_paths
from .node import Node, holding
from .numbers import whole_or_float
