"""The graph of a loss, read as a network: its weights, its weighted sums and their units."""

from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ...engine import (
    Builtin,
    DataTensor,
    DataValue,
    Node,
    Numeric,
    Op,
    Totals,
    Value,
    arrays,
    ops,
    order,
    replay,
)
from ...nn import ParameterName
from ...symbolic import describe

_DATA = (DataValue, DataTensor)


def moves_elements(op: Op) -> bool:
    """Whether an op only rearranges its inputs, as indexing, reshaping and stacking do."""
    return op.takes_booleans and op is not ops.where


def joined(parts: Iterable[Numeric]) -> np.ndarray:
    """All the numbers in one flat array. A layer of Values then reads like one of Tensors."""
    return np.concatenate(list(parts), axis=None)


class LossGraph:
    """The nodes behind `loss`. `parameters` are the leaves that the user has named as weights.

    `weights` has the numbers of each weight. `views` has a key for each weight and for each part or
    transpose of one, which is the same in every use.
    """

    def __init__(self, loss: Node, parameters: Mapping[Node, str]) -> None:
        self.loss, self.parameters = loss, parameters
        self.nodes, self.value = order(loss), float(np.sum(loss.snapshot()))
        self.totals: Totals = {}  # the gradient at each node, once the backward pass has run
        self.sources = {node: node.sources for node in self.nodes if node.op is not None}
        self.users: dict[Node | None, list[Node]] = {node: [] for node in [None, *self.nodes]}
        for node, sources in self.sources.items():
            for source in sources:
                self.users[source].append(node)

        # A leaf Value may be data. If nothing tells the weights apart, all leaves count as weights.
        leaves = [n for n in self.nodes if n.op is None and not isinstance(n, _DATA)]
        known = {n for n in leaves if n in parameters or isinstance(n.label, ParameterName)}
        self.has_guessed = not known and any(isinstance(leaf, Value) for leaf in leaves)
        data = {loss: loss.snapshot()}  # from the ops' records, as a leaf may have moved since
        for user in {users[0] for users in map(self.users.__getitem__, leaves) if users}:
            data.update(zip(self.sources[user], user.operands, strict=True))
        self.weights = {
            leaf: data[leaf]
            for leaf in leaves
            if leaf in known
            or not (known and isinstance(leaf, Value))
            or self.acts_as_weight(leaf, known)
        }

        self.views: dict[Node | None, Hashable] = {n: id(n) for n in self.weights}
        self.products: dict[Node, Node] = {}  # each product of an input and a weight: that weight
        self.maker: dict[Node | None, Node] = {}  # the product or the reshaping that set its units
        for node, sources in self.sources.items():
            self._read(node, sources)
        self._units: dict[Hashable, Numeric | None] = {}
        self.unit_count = 0

    def acts_as_weight(self, leaf: Node, weights: Container[Node]) -> bool:
        """Samples share a weight. It is added or multiplied, but not with one of the `weights`."""
        users = self.users[leaf]
        factors = (s for user in users if user.op is ops.mul for s in self.sources[user])
        return (
            len(users) > 1
            and all(user.op in (ops.add, ops.mul) for user in users)
            and not any(factor is not leaf and factor in weights for factor in factors)
        )

    def _read(self, node: Node, sources: Sequence[Node]) -> None:
        """Enter one node in `views`, `products` and `maker`."""
        op, views = node.op, self.views
        if op is ops.mul or op is ops.identity or not (op.elementwise and isinstance(op, Builtin)):
            weights = [source for source in sources if source in views]
            if moves_elements(op):
                if len(weights) == len(sources):
                    views[node] = (*map(views.get, sources), str(node.params.get("key")))
                self.maker[node] = node
                return
            if weights and len(sources) > 1 and sources[0] is not sources[1]:
                self.products[node] = weights[0]
                if op.is_product or weights[0].ndim > 1:  # unlike the scale of a normalisation
                    self.maker[node] = node
                    return
            if op is arrays.matmul or getattr(sources[0], "shape", node.shape) != node.shape:
                return
        for source in sources:
            if source in self.maker:
                self.maker[node] = self.maker[source]
                return

    @cached_property
    def hidden(self) -> set[Node]:
        """The nodes with a layer after them. The others belong to the output and the loss."""
        hidden: set[Node] = set()
        for node, sources in reversed(self.sources.items()):
            if node in hidden or node in self.products or (node.op is arrays.matmul and node.shape):
                hidden.update(sources)
        return hidden

    @cached_property
    def has_gradient(self) -> bool:
        return any(np.any(self.totals[node]) for node in self.nodes if node.op is None)

    def by_depth(self, marked: Collection[Node]) -> list[list[Node]]:
        """Group the `marked` nodes by how many of them lie on the longest path before each."""
        depth: dict[Node, int] = {}
        layers: list[list[Node]] = []
        for node, sources in self.sources.items():
            deepest = 0
            for source in sources:
                if (before := depth.get(source, 0)) > deepest:
                    deepest = before
            if node in marked:
                if deepest == len(layers):
                    layers.append([])
                layers[deepest].append(node)
                deepest += 1
            depth[node] = deepest
        return layers

    def units(self, nodes: Iterable[Node], reach: int = 8) -> dict[Node, np.ndarray] | None:
        """For each element of each node, the number of the unit (neuron) that computed it.

        Elements with the same number are one unit's outputs for different samples. The result is
        None unless every node has a weighted sum near it.
        """
        units = {}
        for node in nodes:
            if (maker := self.maker.get(node)) is None or not reach:
                return None
            if (numbers := self._units_made_by(maker, reach)) is None:
                return None
            units[node] = np.broadcast_to(numbers, node.shape) if node.shape else numbers
        return units

    def _units_made_by(self, maker: Node, reach: int) -> np.ndarray | None:
        if maker in self.products:
            shape = _shape_of_units(maker, self.products[maker])
            key = (self.views[self.products[maker]], shape)
            if key not in self._units:
                first, self.unit_count = self.unit_count, self.unit_count + int(np.prod(shape))
                self._units[key] = np.arange(first, self.unit_count).reshape(shape)
            return self._units[key]
        if maker not in self._units:  # rearrange the numbers as the op did the elements
            self._units[maker] = None
            if parts := self.units((s for s in maker.sources if s is not None), reach - 1):
                operands = map(parts.get, maker.sources, maker.operands)
                self._units[maker] = np.asarray(maker.op.forward(*operands, **maker.params), int)
        return self._units[maker]

    def loss_with(self, values: Mapping[Node, Numeric]) -> float:
        """The loss, if some nodes had other values. Masks and branches stay as they were."""
        if self.loss in values:
            return float(np.sum(values[self.loss]))
        try:
            copies = replay([node for node in self.nodes if node not in values], values)
        except (ArithmeticError, ValueError):  # as from math.log(0) in a user's op
            return np.nan
        return float(np.sum(copies[self.loss].snapshot()))

    @cached_property
    def loss_at_zero(self) -> float:
        return self.loss_with({weight: 0 * data for weight, data in self.weights.items()})

    @cached_property
    def has_learnt(self) -> bool:
        """Whether the loss is under half that of giving every sample the same answer.

        One sample has no others to compare with, so it must be a tenth of the loss at weights of 0.
        """
        if not (outputs := self.units(n for n in self.products if n not in self.hidden)):
            return False
        units = joined(outputs.values())
        samples = np.bincount(units)
        means = np.bincount(units, joined(node.result for node in outputs)) / samples
        averaged = {node: means[numbers] for node, numbers in outputs.items()}
        constant = self.loss_with(averaged) if samples.max() > 1 else self.loss_at_zero / 5
        return bool(0 <= 2 * self.value < min(constant, self.loss_at_zero))

    def weight_before(self, node: Node) -> Node | None:
        return self.products.get(self.maker[node]) if node in self.maker else None

    def name(self, weight: Node) -> str:
        """A weight in a sentence."""
        while weight.op is not None:
            weight = self.sources[weight][0]
        if weight in self.parameters:
            return repr(self.parameters[weight])
        if weight.label:
            return describe(weight)
        return f"a Tensor of shape {weight.shape}" if weight.shape else "an unnamed weight"


def _shape_of_units(product: Node, weight: Node) -> tuple[int, ...]:
    """The shape of a layer's result for one sample, with 1 for positions in an image."""
    shape = product.shape
    if product.op is ops.mul or weight.ndim < 2:
        return weight.shape if product.op is ops.mul else ()
    if weight.ndim == 4 and len(shape) > 2:  # a convolution has one unit for each channel
        return (shape[-3], 1, 1)
    in_columns = product.op is arrays.matmul and product.sources[0] is weight and len(shape) > 1
    return (shape[-2], 1) if in_columns else shape[-1:]
