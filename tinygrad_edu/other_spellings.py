"""Other libraries' names for what has another name here. Each gets an error with ours."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, TypeVar

T = TypeVar("T", bound=type)
OWN_OP = "For an op of your own, write Op(name, forward, rule)."
_ON_CPU = "Leave it out: everything runs on the CPU."
_IN_PLACE = "Under no_grad(), write t += x, t *= x or t[...] = x."
_LOSSES = {
    "CrossEntropyLoss NLLLoss": "cross_entropy(logits, labels)",
    "MSELoss": "mse_loss(output, target)",
    "BCELoss": "binary_cross_entropy(output, target)",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits(output, target)",
}

# For each owner: their names, and what to write here.
SPELLINGS = {
    "Value": {"_prev": "Use .inputs.", "_op": "Use .op.", "_backward": OWN_OP},
    "Tensor": {
        "float": "Use .astype(np.float32).",
        "double": "Use .astype(np.float64).",
        "long int": "Leave it out: whole floats serve as indices and labels.",
        "bool": "Compare, as in t != 0.",
        "to cpu cuda device": _ON_CPU,
        "numpy": "Use .data.",
        "clone": "Use .copy().",
        "contiguous": "Leave it out: .reshape(...) works on any Tensor.",
        "nelement numel": "Use .size.",
        "dim": "Use .ndim.",
        "view view_as": "Use .reshape(...).",
        "unsqueeze": "Index with None, as in t[:, None].",
        "permute": "Use .transpose(...).",
        "t": "Use .T.",
        "expand expand_as": "Use np.broadcast_to(t, shape).",
        "split chunk unbind": "Use np.split(t, ...), or loop over the rows.",
        "gather": "Use np.take_along_axis(t, indices, axis).",
        "masked_fill masked_fill_": "Use where(mask, value, t).",
        "clamp": "Use .clip(low, high).",
        "pow": "Use t ** exponent.",
        "mm matmul bmm": "Use a @ b.",
        "norm": "Use np.linalg.norm(t).",
        "zero_ fill_ copy_ add_ sub_ mul_ div_ clamp_ normal_ uniform_": _IN_PLACE,
        "requires_grad_": "Write t.requires_grad = True.",
        "retain_grad": "Leave it out: every node keeps its .grad.",
        "grad_fn": "Use .op.",
        "is_leaf": "Write t.op is None.",
    },
    "Module": {
        "to cpu cuda": _ON_CPU,
        "float double": "Give each layer its dtype=.",
        "register_buffer": "Assign it in __init__: self.name = Tensor(...).",
        "register_parameter add_module": "Assign it to an attribute.",
        "append insert": "Build a new network, as in Sequential(*net, layer).",
        "apply": "Loop over the layers, or over .named_parameters().",
    },
    "Optimizer": {
        "param_groups": "Use .lr and .params.",
        "state_dict load_state_dict": "To resume later, pickle the pair (net, optimizer).",
    },
    "tinygrad_edu.nn": {
        "Parameter": "Use Tensor(data, requires_grad=True).",
        "ModuleList ModuleDict ParameterList ParameterDict": "Use a plain list or dict.",
        "functional": "The losses are in nn itself, and the activations are methods: t.relu().",
        "utils": "To clip gradients, scale each p.grad before optimizer.step().",
        "Softmax LogSoftmax": "Call t.softmax() or t.log_softmax(). cross_entropy needs neither.",
        **{names: f"Call the function nn.{call}." for names, call in _LOSSES.items()},
    },
    "tinygrad_edu.optim": {"lr_scheduler": "Set optimizer.lr, in the loop or in a callback."},
    "tinygrad_edu": {
        "tensor as_tensor from_numpy": "Use Tensor(data).",
        "zeros ones full arange linspace eye": "Make a NumPy array, as in Tensor(np.zeros(3)).",
        "rand randn randint": "Draw with NumPy, as in Tensor(rng.normal(size=3)).",
        "manual_seed": "Pass rng=0 to each layer, and to train.",
        "cat": "Use concatenate.",
        "autograd": "Use grad(f), jacobian(f) and hessian(f), or Op for a rule of your own.",
        "cuda device": _ON_CPU,
    },
}
_AXIS = "Write axis= for dim=, and keepdims= for keepdim=, as in NumPy."
KEYWORDS = {
    "dim": _AXIS,
    "keepdim": _AXIS,
    "retain_graph": "Leave retain_graph= out: a graph always stays, and can run again.",
    "create_graph": "In place of create_graph=, use grad(f) inside the loss, or hessian(f).",
    "gradient": "Write backward(upstream).",
    "max_iter": "Write epochs= for max_iter=.",
    **dict.fromkeys(("eta0", "learning_rate_init"), "Write learning_rate=, or leave it out."),
    **dict.fromkeys(("alpha", "C", "penalty"), "Write l2=, which adds l2 / 2 * sum(w**2)."),
    "solver": "Leave solver= out. With a learning_rate a model uses SGD, and else it tunes itself.",
    "sample_weight": "sample_weight= is not supported. Repeat the rows that should count more.",
}


def _error(owner: str, name: str) -> AttributeError:
    remedies = [remedy for names, remedy in SPELLINGS[owner].items() if name in names.split()]
    return AttributeError(" ".join([f"{owner} has no attribute {name!r}.", *remedies]))


class _Missing:
    """An attribute that raises when it is read. An instance may still set one of its own."""

    def __init__(self, owner: str, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: object, cls: type | None = None) -> NoReturn:
        raise _error(self.owner, self.name)


class _Unsettable(_Missing):
    def __set__(self, instance: object, value: object) -> NoReturn:
        raise _error(self.owner, self.name)


def answers_spellings_of(owner: str) -> Callable[[T], T]:
    """A class decorator. It adds no `__getattr__`, which would slow every attribute down."""

    def decorate(cls: T) -> T:
        kind = _Unsettable if hasattr(cls, "__slots__") else _Missing
        for name in " ".join(SPELLINGS[owner]).split():
            setattr(cls, name, kind(owner, name))
        return cls

    return decorate


def answers_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function decorator."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for keyword in kwargs:
            if keyword in KEYWORDS:
                raise TypeError(KEYWORDS[keyword])
        return function(*args, **kwargs)

    return call


def module_getattr(owner: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a Python module."""

    def refuse(name: str) -> NoReturn:
        raise _error(owner, name)

    return refuse
