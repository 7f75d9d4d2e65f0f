# %% [markdown]
# # Overfitting, weight decay and dropout
#
# A network with 4,000 weights can fit 60 noisy points exactly, noise included. Its loss on those
# points then says nothing about new ones. So we keep a *validation set* that it never trains on.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from tinygrad_edu import nn, no_grad, optim, show, train

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
X, t = make_moons(60, noise=0.35, random_state=0)
X_new, t_new = make_moons(500, noise=0.35, random_state=1)
loss = nn.binary_cross_entropy_with_logits

# %% [markdown]
# ## Two remedies
#
# **Weight decay** shrinks every weight a little at each step: $w \leftarrow (1 - \eta\lambda) w$.
# A sharp turn around one point needs large weights, so only turns that many points ask for remain.
#
# **Dropout** sets each hidden output to 0 with probability $p$, anew at each step, so that no
# neuron can rely on another. It divides the others by $1 - p$, which keeps their mean. It is for
# training only: `net.eval()` switches it off, and `net.train()` on again.

# %%
dropout = nn.Dropout(0.5, rng=0)
print("in training:", dropout(np.ones(8)).data)
print("after eval:", dropout.eval()(np.ones(8)).data)

# %%
EPOCHS = np.arange(20, 601, 20)


def fit(weight_decay=0.0, p=0.0):
    """The trained network, and its loss on both sets after every 20 epochs."""
    rng = np.random.default_rng(0)
    net = nn.Sequential(
        *(nn.Linear(2, 64, rng=rng), nn.ReLU(), nn.Dropout(p, rng=rng)),
        *(nn.Linear(64, 64, rng=rng), nn.ReLU(), nn.Dropout(p, rng=rng)),
        nn.Linear(64, 1, rng=rng),
    )
    adamw = optim.AdamW(net.parameters(), lr=0.005, weight_decay=weight_decay)
    losses = []
    for _ in EPOCHS:
        net.train()
        train(lambda x, t: loss(net(x), t), adamw, X, t, epochs=20)
        net.eval()
        with no_grad():
            losses.append([loss(net(X), t).item(), loss(net(X_new), t_new).item()])
    return net, np.array(losses)


runs = {"no remedy": fit(), "weight decay": fit(weight_decay=2), "dropout": fit(p=0.8)}

print(f"\n{'':14}{'training loss':>14}{'validation loss':>17}{'validation accuracy':>21}")
for name, (net, losses) in runs.items():
    accuracy = np.mean((net(X_new).data[:, 0] > 0) == t_new)
    print(f"{name:14}{losses[-1, 0]:14.3f}{losses[-1, 1]:17.3f}{accuracy:21.3f}")

# %% [markdown]
# ## The curves and the boundaries
#
# Without a remedy, the training loss goes to 0 while the validation loss turns and climbs: the
# network grows sure of wrong answers. Both remedies fit the training set worse, and new points
# better. A third remedy is in the first plot: stop where the validation loss is lowest.

# %%
figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained", sharey="row")
for (name, (net, losses)), (above, below) in zip(runs.items(), axes.T, strict=True):
    above.plot(EPOCHS, losses, label=["training", "validation"])
    above.set(title=name, xlabel="epoch", ylabel="loss", ylim=(0, 1.2))
    above.legend()
    show.plot_boundary(nn.Sequential(net, nn.Sigmoid()), X, t, ax=below)
for ax in axes[1, :2]:  # one legend serves all three
    ax.get_legend().remove()
figure.savefig("pictures/13_overfitting.png", dpi=120)
print("\nSaved pictures/13_overfitting.png")
