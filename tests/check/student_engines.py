"""Small engines in four styles, as students write them. Each takes a mistake to make."""

import math

# Each op: its forward function, and its local derivatives.
RIGHT = {
    "add": (lambda x, y: x + y, lambda x, y: (1, 1)),
    "mul": (lambda x, y: x * y, lambda x, y: (y, x)),
    "sub": (lambda x, y: x - y, lambda x, y: (1, -1)),
    "div": (lambda x, y: x / y, lambda x, y: (1 / y, -x / y**2)),
    "exp": (math.exp, lambda x: (math.exp(x),)),
    "log": (math.log, lambda x: (1 / x,)),
    "tanh": (math.tanh, lambda x: (1 - math.tanh(x) ** 2,)),
    "relu": (lambda x: max(x, 0), lambda x: (x > 0,)),
}
WRONG = {
    ("rule", "add"): (RIGHT["add"][0], lambda x, y: (y, x)),
    ("rule", "mul"): (RIGHT["mul"][0], lambda x, y: (x, y)),
    ("rule", "sub"): (RIGHT["sub"][0], lambda x, y: (1, 1)),
    ("rule", "div"): (RIGHT["div"][0], lambda x, y: (1 / y, x / y**2)),
    ("rule", "tanh"): (math.tanh, lambda x: (1 - x**2,)),
    ("rule", "relu"): (RIGHT["relu"][0], lambda x: (1,)),
    ("forward", "sub"): (lambda x, y: y - x, RIGHT["sub"][1]),
    ("forward", "log"): (math.log10, RIGHT["log"][1]),
    ("forward", "relu"): (abs, RIGHT["relu"][1]),
}


class Base:
    """The operators. `mistake` is made in the op `where`, or in all ops if that is None."""

    mistake = where = None

    def __init__(self, data):
        self.data, self.grad, self.inputs, self.op, self.slopes = data, 0.0, (), None, ()

    def makes(self, mistake):
        return self.mistake == mistake and self.where in (None, self.op)

    def apply(self, op, *others):
        inputs = [self, *(x if isinstance(x, Base) else type(self)(x) for x in others)]
        forward, slopes = (
            WRONG[self.mistake, op]
            if (self.mistake, self.where) in WRONG and op == self.where
            else RIGHT[op]
        )
        numbers = [node.data for node in inputs]
        out = type(self)(forward(*numbers))
        out.op = op
        out.link(inputs, slopes(*numbers))
        return out

    def link(self, inputs, slopes):
        self.inputs, self.slopes = inputs, slopes


for name, method in [
    ("add", "__add__"),
    ("mul", "__mul__"),
    ("sub", "__sub__"),
    ("div", "__truediv__"),
]:
    setattr(Base, method, lambda self, other, name=name: self.apply(name, other))
for name in ("exp", "log", "tanh", "relu"):
    setattr(Base, name, lambda self, name=name: self.apply(name))


class Closures(Base):
    """A closure for each node, a set of inputs, and a recursive topological sort."""

    def rule(self):
        pass

    def link(self, inputs, slopes):
        def rule():
            upstream = 1 if self.makes("upstream") else self.grad
            for node, slope in zip(inputs, slopes, strict=True):
                node.grad = (0 if self.makes("=") else node.grad) + slope * upstream

        self.inputs, self.rule = set(inputs), rule

    def backward(self):
        nodes, seen = [], set()

        def visit(node):
            if node not in seen or self.mistake == "twice":
                seen.add(node)
                if self.mistake == "order":
                    nodes.insert(0, node)
                for other in node.inputs:
                    visit(other)
                if self.mistake != "order":
                    nodes.append(node)

        visit(self)
        if self.mistake != "seed":
            self.grad = 1.0
        for node in nodes if self.mistake == "forwards" else reversed(nodes):
            node.rule()


class Recursive(Base):
    """Closures that pass each gradient down by recursion. It is right, and takes every path."""

    def rule(self, grad, seen):
        pass

    def link(self, inputs, slopes):
        def rule(grad, seen):
            upstream = 1 if self.makes("upstream") else grad
            for node, slope in zip(inputs, slopes, strict=True):
                node.backward(slope * upstream, seen, self.makes("="))

        self.rule = rule

    def backward(self, grad=None, seen=None, overwrite=False):
        if grad is None:
            grad, seen = self.grad if self.mistake == "seed" else 1.0, set()
        if self.mistake == "forwards":
            self.rule(self.grad if seen else grad, seen | {self})
        self.grad = grad if overwrite else self.grad + grad
        if self.mistake != "forwards" and not (self.mistake == "order" and self in seen):
            seen.add(self)
            self.rule(self.grad if self.mistake == "twice" else grad, seen)


class Stored(Base):
    """Stored local derivatives, and a queue of the nodes whose uses are all done."""

    def backward(self):
        uses, stack = {self: 0}, [self]
        while stack:
            for node in stack.pop().inputs:
                if node not in uses:
                    stack.append(node)
                uses[node] = uses.get(node, 0) + 1
        self.grad = self.data if self.mistake == "seed" else 1.0
        queue = [self]
        for out in queue:
            for node, slope in zip(out.inputs, out.slopes, strict=True):
                grad = slope if out.makes("upstream") else slope * out.grad
                node.grad = grad if out.makes("=") else node.grad + grad
                uses[node] -= 1
                ready = {"twice": True, "order": node not in queue, "forwards": False}
                if ready.get(self.mistake, uses[node] == 0):
                    queue.append(node)


class Tape(Base):
    """Nodes are numbered as they are made, and `.grad` is None until a gradient arrives."""

    made = 0

    def __init__(self, data):
        super().__init__(data)
        Tape.made += 1
        self.number, self.grad = Tape.made, None

    def backward(self):
        nodes = [self]
        for node in nodes:
            nodes += node.inputs
        if self.mistake != "twice":
            nodes = list(dict.fromkeys(nodes))
        if self.mistake != "order":
            nodes.sort(key=lambda node: node.number, reverse=self.mistake != "forwards")
        self.grad = None if self.mistake == "seed" else 1.0
        for out in nodes:
            upstream = 1 if out.makes("upstream") else out.grad or 0
            for node, slope in zip(out.inputs, out.slopes, strict=True):
                before = 0 if node.grad is None or out.makes("=") else node.grad
                node.grad = before + slope * upstream


STYLES = [Closures, Recursive, Stored, Tape]


def engine(style, mistake=None, where=None, **methods):
    return type("Value", (style,), {"mistake": mistake, "where": where, **methods})
