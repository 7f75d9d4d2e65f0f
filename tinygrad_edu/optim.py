"""Optimisers: each is one formula from a parameter and its gradient to the next parameter."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import wraps
from typing import Any

import numpy as np

from .engine import Node, Numeric
from .engine.ops import div, sqrt
from .other_spellings import answers_spellings_of, module_getattr
from .validation import checked_number

State = dict[str, Numeric]


@answers_spellings_of("Optimizer")
class Optimizer:
    """Base class. `update` is a formula, so it runs on floats, arrays and symbols alike."""

    def __init_subclass__(cls) -> None:
        if "update" in vars(cls) and cls.__module__ != __name__:
            cls.update = _on_copies(cls.update)  # type: ignore[method-assign]
        if "initial_state" in vars(cls) and cls.__module__ != __name__:
            cls.initial_state = _returning_a_dict(cls.initial_state)  # type: ignore[method-assign]

    def __init__(self, params: Iterable[Node], lr: float) -> None:
        if isinstance(params, Node) or not isinstance(params, Iterable):
            raise TypeError("Pass the parameters as a list: [w, b], or net.parameters().")
        params = list(params)
        for position, p in enumerate(params):
            if isinstance(p, dict):
                raise TypeError("There are no parameter groups. Make one optimiser for each.")
            if not isinstance(p, Node):
                raise TypeError(
                    f"Parameter {position} is a {type(p).__name__}, not a Value or a Tensor. "
                    "Wrap it, as in Tensor(w, requires_grad=True)."
                )
            if p.op is not None:
                raise ValueError(
                    f"Parameter {position} is the result of {p.op.name!r}, and only a leaf can "
                    "be trained. Do that arithmetic on the data, then wrap it."
                )
        if not any(p.requires_grad for p in params):
            raise ValueError("There is nothing to train: no parameter has requires_grad=True.")
        self.params: list[Any] = list(dict.fromkeys(params))
        self.lr = checked_number("lr", lr, at_least=0)
        self.state: list[State] = [{} for _ in self.params]

    def initial_state(self, theta: Numeric) -> State:
        """What the optimiser remembers about one parameter before its first step."""
        return {}

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        """The parameter and its state after one step."""
        raise NotImplementedError

    def step(self) -> None:
        """Move every parameter that has a gradient."""
        moves = []
        for position, p in enumerate(self.params):
            if (grad := p.peek_grad()) is not None:
                theta = p.snapshot()
                state = self.state[position] or self.initial_state(theta)
                moves.append((position, *self.update(theta, grad, state)))
        self.commit(moves)

    def commit(self, moves: list[tuple[int, Any, State]]) -> None:
        """Give parameters, by position, their new data and state: all, even after Ctrl-C."""
        try:
            for position, theta, state in moves:
                self.params[position].assign(theta)
                self.state[position] = state
        except KeyboardInterrupt:
            self.commit(moves)
            raise

    def zero_grad(self) -> None:
        for p in self.params:
            p.zero_grad()


class SGD(Optimizer):
    """θ ← θ − η∇f, with optional momentum and weight decay as in PyTorch.

    >>> from tinygrad_edu import Value, optim
    >>> w = Value(3.0)
    >>> sgd = optim.SGD([w], lr=0.25)
    >>> (w * w).backward()
    >>> sgd.step()
    >>> w.data
    1.5
    """

    def __init__(
        self,
        params: Iterable[Node],
        lr: float,
        momentum: float = 0,
        *others: object,
        weight_decay: float = 0,
    ) -> None:
        if others:
            raise TypeError(
                "SGD takes weight_decay= only by keyword, because PyTorch's fourth argument is "
                "dampening. Write SGD(params, lr, momentum, weight_decay=...)."
            )
        super().__init__(params, lr)
        self.momentum = checked_number("momentum", momentum, at_least=0)
        self.weight_decay = checked_number("weight_decay", weight_decay, at_least=0)

    def initial_state(self, theta: Numeric) -> State:
        return {"velocity": _zeros_like(theta)} if self.momentum else {}

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        if self.weight_decay:
            grad = grad + self.weight_decay * theta
        if self.momentum:
            grad = self.momentum * state["velocity"] + grad
            state = {"velocity": grad}
        moved = -self.lr * grad
        moved += theta  # in place, which saves a temporary array
        return moved, state


class Adam(Optimizer):
    """Steps of about `lr`, from running means of the gradient and of its square (Kingma and Ba)."""

    def __init__(
        self,
        params: Iterable[Node],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        if np.shape(betas) != (2,):
            raise ValueError(f"betas is a pair, such as (0.9, 0.999), not {betas!r}.")
        self.betas = tuple(checked_number("each of betas", b, at_least=0, below=1) for b in betas)
        self.eps = checked_number("eps", eps, at_least=0)
        self.weight_decay = checked_number("weight_decay", weight_decay, at_least=0)

    def initial_state(self, theta: Numeric) -> State:
        return {"t": 0.0, "m": _zeros_like(theta), "v": _zeros_like(theta)}

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        if self.weight_decay:
            grad = grad + self.weight_decay * theta
        return self._adam(theta, grad, state)

    def _adam(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        beta1, beta2 = self.betas
        t = state["t"] + 1
        m = beta1 * state["m"] + (1 - beta1) * grad
        v = beta2 * state["v"] + (1 - beta2) * (grad * grad)
        # Both means start at 0, and so are too small at first, by the factor 1 − βᵗ.
        m_factor, root_factor = 1 - beta1**t, (1 - beta2**t) ** 0.5
        step = div(self.lr * root_factor / m_factor * m, sqrt(v) + self.eps * root_factor)
        return theta - step, {"t": t, "m": m, "v": v}


class AdamW(Adam):
    """Adam, with a weight decay that shrinks θ itself, not the gradient (Loshchilov and Hutter)."""

    def __init__(
        self,
        params: Iterable[Node],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        return self._adam(theta * (1 - self.lr * self.weight_decay), grad, state)


class RMSprop(Optimizer):
    """θ ← θ − η∇f / (√v + ε), where v is a running mean of the gradient's square (Hinton)."""

    def __init__(
        self,
        params: Iterable[Node],
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        super().__init__(params, lr)
        self.alpha = checked_number("alpha", alpha, at_least=0, below=1)
        self.eps = checked_number("eps", eps, at_least=0)
        self.weight_decay = checked_number("weight_decay", weight_decay, at_least=0)
        self.momentum = checked_number("momentum", momentum, at_least=0)

    def initial_state(self, theta: Numeric) -> State:
        return {
            name: _zeros_like(theta) for name in (["v", "velocity"] if self.momentum else ["v"])
        }

    def update(self, theta: Numeric, grad: Numeric, state: State) -> tuple[Numeric, State]:
        if self.weight_decay:
            grad = grad + self.weight_decay * theta
        new = {"v": self.alpha * state["v"] + (1 - self.alpha) * (grad * grad)}
        step = div(grad, sqrt(new["v"]) + self.eps)
        if self.momentum:
            step = new["velocity"] = self.momentum * state.get("velocity", 0.0) + step
        return theta - self.lr * step, new


def _on_copies(update: Callable[..., Any]) -> Callable[..., Any]:
    """A user's `theta -= ...` must not reach the arrays that graphs and other parameters share."""

    def own(data: Any) -> Any:
        return copy(data) if isinstance(data, np.ndarray) else data

    @wraps(update)
    def checked(
        self: Optimizer, theta: Numeric, grad: Numeric, state: State
    ) -> tuple[Numeric, State]:
        result = update(self, own(theta), own(grad), {k: own(v) for k, v in state.items()})
        name = f"{type(self).__name__}.update"
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise TypeError(f"{name} must return a pair: the new theta, and the state as a dict.")
        if np.shape(result[0]) != np.shape(theta):
            raise ValueError(
                f"{name} turned a parameter of shape {np.shape(theta)} into shape "
                f"{np.shape(result[0])}. Return it in the shape that it came in."
            )
        return result

    return checked


def _returning_a_dict(initial_state: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(initial_state)
    def checked(self: Optimizer, theta: Numeric) -> State:
        state = initial_state(self, copy(theta))
        if not isinstance(state, dict):
            raise TypeError(
                f"{type(self).__name__}.initial_state must return a dict, but returned a "
                f'{type(state).__name__}. Name each entry: return {{"velocity": 0 * theta}}.'
            )
        return state

    return checked


def _zeros_like(theta: Numeric) -> Any:
    return 0.0 if type(theta) is float else np.zeros_like(theta)


__getattr__ = module_getattr(__name__)
