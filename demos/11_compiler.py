# %% [markdown]
# # What the compiler makes of a model
#
# Each training step builds the same graph, with new numbers in it. So the graph can be traced
# once, as a plain program. Take a network with one hidden layer, on XOR:
#
# $$H = \tanh(X W + b) \qquad y = H w \qquad E = \sum (y - t)^2$$

# %%
import time
from pathlib import Path

import numpy as np

from tinygrad_edu import Tensor, optim, show, train
from tinygrad_edu.compiler import is_available, to_source

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X, t = Tensor([[0, 0], [0, 1], [1, 0], [1, 1]], label="X"), Tensor([0, 1, 1, 0], label="t")


def new_model():
    """The parameters, always from the same start, and the loss as a function of a batch."""
    normal = np.random.default_rng(0).normal
    W = Tensor(normal(size=(2, 3)), requires_grad=True, label="W")
    b = Tensor(normal(size=3), requires_grad=True, label="b")
    w = Tensor(normal(size=3), requires_grad=True, label="w")

    def loss(X, t):
        net = (X @ W + b).named("net")
        H = net.tanh().named("H")
        error = (H @ w - t).named("error")
        return (error @ error).named("E")

    return [W, b, w], loss


parameters, loss = new_model()
E = loss(X, t)
E.backward()
show.draw(E, digits=2).save("pictures/11_graph.png")
show.draw(E, digits=2)

# %% [markdown]
# ## As NumPy
#
# `to_source` writes the forward pass, and then the chain rule in reverse order. It is the code that
# you would derive by hand: look for $1 - H^2$, the slope of tanh, and for $X^T$.

# %%
source = to_source(E)
print(source)

# %% [markdown]
# That text runs without this library, and gives the engine's gradients.

# %%
module = {}
exec(source, module)
_, grads = module["backprop"](**source.arguments)
difference = max(abs(grads[p.label] - p.grad).max() for p in parameters)
print(f"Its gradients differ from the engine's by at most {difference:.1g}\n")

# %% [markdown]
# ## As machine code
#
# `train(..., compile=True)` turns the same program, with the optimiser's update, into machine code.
# It takes the same steps, far quicker. The first run includes the time to compile.

# %%
runs = {"engine": False}
if is_available():
    runs |= {"compiled": True, "compiled, again": True}
else:
    print("Machine code needs llvmlite, so only the engine runs: pip install llvmlite")

histories = {}
for name, compiled in runs.items():
    parameters, loss = new_model()
    started = time.perf_counter()
    histories[name] = train(loss, optim.SGD(parameters, lr=0.01), X, t, 3000, compile=compiled)
    seconds = time.perf_counter() - started
    print(f"{name:16} 3,000 steps in {seconds:.3f} s, to E = {histories[name].loss[-1]:.6g}")

# %%
histories.pop("compiled, again", None)
ax = show.plot_loss(histories)
ax.set(title="The loss at each step", xscale="log", xlabel="step", ylabel="E")
ax.figure.savefig("pictures/11_compiler.png", dpi=150)
print("\nSaved pictures/11_graph.png and pictures/11_compiler.png")
