"""Decide what a picture of a graph shows: every node if they fit, else a folded or cut graph."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain, product

from ...engine import Node, ops, order
from ...symbolic import Group, edges, find_groups, neuron_number
from .groups import find_neurons

_ARROWS_PER_BOX = 3
_LEAVES_KEPT = 3  # of a graph that is cut
_LEFT_OUT = "left out"

# Nodes of one key share a box. A key is a node's id, a module's name, or the number of a
# signature: an op, a label's stem, a shape, and the keys of the inputs.
Keys = dict[Node, Hashable]


@dataclass(eq=False)
class Box:
    """One node or, when the graph is folded, several."""

    nodes: list[Node]
    kind: str = "node"  # or "module", "similar" or "left out"
    group: Group = ()
    sources: dict["Box", None] = field(default_factory=dict)  # an ordered set

    @property
    def frames(self) -> Group:
        """The modules that are drawn around it."""
        return self.group[:-1] if self.kind == "module" else self.group


class FoldedGraph:
    """The `boxes` of a picture, and `notes` on what it leaves out."""

    def __init__(self, roots: Node | list[Node], max_nodes: int, join_sums: bool = True) -> None:
        self.roots = dict.fromkeys(roots if isinstance(roots, list) else [roots])  # an ordered set
        self.max_nodes = max_nodes
        self.nodes = edges.order_all(self.roots, edges.inputs)
        self.inputs = {node: edges.inputs(node) for node in self.nodes}
        self.groups = find_groups(self.inputs)
        self.absorbed = self._parts_of_sums() if join_sums else set()  # into a long sum's box
        self.shown = [node for node in self.nodes if node not in self.absorbed]
        self.terms = {node: self._terms(node) for node in self.shown}
        self._make_boxes(self._keys_that_fit())

        self.notes = []
        if any(box.kind in ("module", "similar") for box in self.boxes):
            self.notes.append(f"Folded: {len(self.nodes):,} nodes in {len(self.boxes)} boxes.")
        for box in self.boxes:
            if box.kind == _LEFT_OUT:
                self.notes.append(f"Cut: {len(box.nodes):,} of {len(self.nodes):,} nodes left out.")
        # Few boxes may still have very many arrows, as in sum([x] * 1000).
        sources = (s for b in self.boxes if b.kind == "node" for s in self._sources(b.nodes[0]))
        drawn = sum(s is not None and self.box_of[s].kind in ("node", "module") for s in sources)
        self.bundled = drawn > 2 * _ARROWS_PER_BOX * max_nodes
        if self.bundled:
            self.notes.append("Repeated arrows are drawn once, with no local derivative.")

    def _terms(self, node: Node) -> list[tuple[Node, int]]:
        """The edges into a node, as (user, position). A long sum has those of all its parts."""
        found = []
        stack = [(node, p) for p in reversed(range(len(self.inputs[node])))]
        while stack:
            user, position = stack.pop()
            source = self.inputs[user][position]
            if source in self.absorbed:
                stack += [(source, 1), (source, 0)]
            else:
                found.append((user, position))
        return found

    def _sources(self, node: Node) -> list[Node]:
        return [self.inputs[user][position] for user, position in self.terms[node]]

    def _parts_of_sums(self) -> set[Node]:
        """The unnamed nodes that only pass a sum on and, in a network, the neurons' products."""
        uses = Counter(chain(self.roots, *self.inputs.values()))
        neurons = {group for group in self.groups.values() if neuron_number(group)}

        def is_part(source: Node, total: Node) -> bool:
            group = self.groups.get(source)
            if source.label or uses[source] > 1 or source.shape != total.shape:
                return False
            if group not in (None, self.groups.get(total)):
                return False
            in_network = len(neurons) > 1 and group in neurons
            return source.op is ops.add or (source.op is ops.mul and in_network)

        sums = [node for node in self.nodes if node.op is ops.add]
        return {s for node in sums for s in self.inputs[node] if s is not None and is_part(s, node)}

    def _keys_that_fit(self) -> Keys:
        """Fold no more than needed: neurons, then layers, and nodes of one signature."""
        products = sum(node.op is ops.mul for node in self.absorbed)  # their arrows still take room
        if len(self.shown) + products <= self.max_nodes:
            return {node: id(node) for node in self.shown}
        nesting = max(map(len, self.groups.values()), default=0)
        attempts = [(self.groups, *how) for how in product(range(nesting, 0, -1), (False, True))]
        for attempt in attempts or [(find_neurons(self.inputs), 1, False), ({}, 0, True)]:
            keys = self._keys(*attempt)
            if len(set(keys.values())) <= self.max_nodes:
                arrows = {(keys.get(s), key) for n, key in keys.items() for s in self._sources(n)}
                between = sum(tail not in (None, head) for tail, head in arrows)
                if between <= _ARROWS_PER_BOX * self.max_nodes:
                    return keys
        return self._cut(keys)

    def _keys(self, groups: dict[Node, Group], depth: int, similar: bool) -> Keys:
        keys: Keys = {}
        signatures: dict[Hashable, int] = {}
        for node in self.shown:
            if node in groups and (node not in self.roots or node.op is ops.add):
                keys[node] = groups[node][:depth]
            elif not similar or node in self.roots or len(signatures) > 50 * self.max_nodes:
                keys[node] = id(node)
            else:
                stem = re.sub(r"\d+", "", str(node.label)) if node.label else ""
                made_of = frozenset(map(keys.get, self._sources(node)))
                signature = (node.op, stem, node.shape, made_of)
                keys[node] = -signatures.setdefault(signature, len(signatures) + 1)
        return keys

    def _cut(self, keys: Keys) -> Keys:
        """Keep the boxes nearest to the result, and a few leaves. One box stands for the rest."""
        room = self.max_nodes // 6 + 1  # a few boxes give the idea, and stay legible
        queue = list(self.roots)[:room]
        kept, seen = {keys[root] for root in queue}, {None, *queue}
        for node in queue:  # breadth first
            for source in self._sources(node):
                if source not in seen and (keys[source] in kept or len(kept) < room):
                    kept.add(keys[source])
                    seen.add(source)
                    queue.append(source)
        leaves = [n for n in self.shown if n.op is None and n not in self.groups]
        leaves.sort(key=lambda leaf: not leaf.label)
        spare = [key for key in dict.fromkeys(map(keys.get, leaves)) if key not in kept]
        kept.update(spare[: min(_LEAVES_KEPT, self.max_nodes // 3)])
        return {node: key if key in kept else _LEFT_OUT for node, key in keys.items()}

    def _make_boxes(self, keys: Keys) -> None:
        boxes: dict[Hashable, Box] = {}
        self.box_of: dict[Node, Box] = {}
        frames = {} if self._runs_twice() else self.groups
        for node, key in keys.items():
            if box := boxes.get(key):
                box.kind = "similar" if box.kind == "node" else box.kind
            elif isinstance(key, tuple):
                box = boxes[key] = Box([], "module", key)
            elif key == _LEFT_OUT:
                box = boxes[key] = Box([], _LEFT_OUT)
            else:
                box = boxes[key] = Box([], "node", frames.get(node, ()))
            box.nodes.append(node)
            self.box_of[node] = box
            for source in self._sources(node):
                if source is not None and self.box_of[source] is not box:
                    box.sources[self.box_of[source]] = None
        if rest := boxes.get(_LEFT_OUT):
            for node in [node for node in rest.nodes if node.op is ops.add]:
                rest.nodes += order(node, lambda n: [*self.absorbed & {*self.inputs[n]}])[:-1]
        # Each box comes after its sources, as far as a folded graph allows.
        self.boxes = edges.order_all([self.box_of[n] for n in self.roots], lambda b: [*b.sources])

    def _runs_twice(self) -> bool:
        """Whether a module does. A frame around all its time steps would mix them up."""
        members = (node for node in self.groups if node.op is not None)
        leaves = [n for node in members for n in self.inputs[node] if n in self.groups and not n.op]
        return len(set(leaves)) < len(leaves)
