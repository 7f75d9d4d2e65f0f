# %% [markdown]
# # Why a network does not learn
#
# The gradients can be exactly right, and the loss still does not fall. We train one small network
# on two half moons, then break it in seven ways. None of them raises an error. Before you read each
# report of `diagnose`, guess what the mistake does to the loss.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from tinygrad_edu import diagnose, nn, optim, show

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X, y = make_moons(200, noise=0.1, random_state=0)
curves, reports = {}, {}


def network(outputs=2):
    return nn.Sequential(nn.Linear(2, 16, rng=0), nn.Tanh(), nn.Linear(16, outputs, rng=1))


def run(name, net, loss_of=nn.cross_entropy, X=X, lr=0.5, clear=True):
    """Train for 600 steps, and diagnose the last loss."""
    sgd, curves[name] = optim.SGD(net.parameters(), lr), []
    for _ in range(600):
        if clear:
            sgd.zero_grad()
        loss = loss_of(net(X), y)
        loss.backward()
        sgd.step()
        curves[name].append(loss.item())
    reports[name] = diagnose(loss, net, optimizer=sgd)
    print(f"\n--- {name}: the loss goes from {curves[name][0]:.3f} to {loss:.3f}\n{reports[name]}")


run("right", network())

# %% [markdown]
# ## 1. Softmax twice
#
# `cross_entropy` takes logits, and applies the softmax itself. Give it probabilities, and the best
# that it can see is $(1, 0)$, so the loss cannot fall below $\log(1 + e^{-1}) = 0.313$.

# %%
run("softmax twice", network(), lambda h, y: nn.cross_entropy(h.softmax(), y))

# %% [markdown]
# ## 2. All weights start at 0
#
# Units with equal weights get equal gradients, so they never come to differ.

# %%
net = network()
for weight in net.parameters():
    weight.data = 0
run("weights of 0", net)

# %% [markdown]
# ## 3. No activation
#
# $W_2 (W_1 x) = (W_2 W_1) x$ is one linear layer, and no straight line separates the moons.

# %%
run("no activation", nn.Sequential(nn.Linear(2, 16, rng=0), nn.Linear(16, 2, rng=1)))

# %% [markdown]
# ## 4. A column minus a vector
#
# The outputs have shape (200, 1), and the targets (200,). Their difference has shape (200, 200).
# The network learns to answer ½ every time, and the loss ends at the variance of the targets, ¼.

# %%
run("column − vector", network(outputs=1), lambda h, y: ((h - y) ** 2).mean(), lr=0.05)

# %% [markdown]
# ## 5. Inputs in the hundreds
#
# Large inputs give large net inputs, and there tanh is flat.

# %%
run("large inputs", network(), X=100 * X + 500, lr=0.05)

# %% [markdown]
# ## 6. No `zero_grad`
#
# Each step then uses the sum of all the gradients so far. Like momentum with no friction, that
# keeps the weights swinging.

# %%
run("no zero_grad", network(outputs=1), nn.mse_loss, lr=0.05, clear=False)

# %% [markdown]
# ## 7. A tiny learning rate
#
# `diagnose` tries steps of several lengths on copies of the weights, and suggests one.

# %%
run("tiny steps", network(), lr=1e-6)

# %% [markdown]
# Several of the curves look alike. A flat loss shows that something is wrong, but not what.

# %%
figure, axes = plt.subplots(2, 4, figsize=(14, 6.5), layout="constrained")
for ax, (name, curve) in zip(axes.flat, curves.items(), strict=True):
    show.plot_loss(curve, ax, log=False)
    ax.set(title=f"{name}\nfound: {reports[name].kind or 'nothing'}", xlabel="step")
    ax.set_ylim(0, max(0.9, 1.05 * max(curve)))
figure.savefig("pictures/12_why_it_does_not_learn.png", dpi=150)
print("\nSaved pictures/12_why_it_does_not_learn.png")
