# %% [markdown]
# # The linear unit, and the size of a step
#
# $$y = w x + b \qquad E = \tfrac12 \sum (t - y)^2 \qquad
# \frac{\partial E}{\partial w} = -\sum (t - y) \, x$$
#
# Gradient descent repeats $w \leftarrow w - \eta \, \partial E / \partial w$, and likewise for $b$.
# We fit five salaries, in thousands, to the years of work above or below the average.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import grad, hessian, show

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)
years = np.array([5, 3, 8, 1.4, 10.1])
x, t = years - years.mean(), np.array([5.5, 2.3, 7.6, 1.8, 11.4])


def error(theta):
    w, b = theta
    return ((t - (w * x + b)) ** 2).sum() / 2


start = np.zeros(2)  # so every y is 0
print(f"∂E/∂w at the start: engine {grad(error)(start)[0]:.4f}, formula {-(t - 0) @ x:.4f}")

# %% [markdown]
# ## How large may η be?
#
# Along a direction of curvature $\lambda$, a step multiplies the distance to the minimum by
# $1 - \eta \lambda$. That shrinks it only if $\eta < 2 / \lambda$. The curvatures are the
# eigenvalues of the matrix of second derivatives, which the engine also finds.

# %%
curvatures = np.linalg.eigvalsh(hessian(error)(start))
print(f"The curvatures are {curvatures.round(2)}, so η must be below {2 / curvatures.max():.4f}\n")

# %%
paths = {}
for verdict, eta in {"too small": 0.002, "right": 0.03, "too large": 0.041}.items():
    path = [start]
    for _ in range(40):
        path.append(path[-1] - eta * grad(error)(path[-1]))
    paths[f"η = {eta}: {verdict}"] = path

ends = {name: path[-1] for name, path in paths.items()} | {"least squares": np.polyfit(x, t, 1)}
print(f"{'after 40 steps':22}{'w':>10}{'b':>8}{'E':>13}")
for name, (w, b) in ends.items():
    print(f"{name:22}{w:10.3f}{b:8.3f}{error([w, b]):13.3f}")

# %% [markdown]
# The small step creeps. The large one crosses the valley, and lands further up its side each time.

# %%
ax = show.plot_descent(error, {name: path[:9] for name, path in paths.items()}, labels=("w", "b"))
ax.set_title("The first eight steps, over the contours of E")
ax.figure.savefig("pictures/04_descent.png", dpi=150)

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
show.plot_loss({name: list(map(error, path[1:])) for name, path in paths.items()}, left)
left.set(title="The error after each step", xlabel="step", ylabel="E")
w, b = ends["η = 0.03: right"]
right.plot(years, w * x + b, color="#d55e00", linewidth=2.2)
right.plot(years, t, "ko")
right.set(title="The line that η = 0.03 found", xlabel="years of work", ylabel="pay, in thousands")
figure.savefig("pictures/04_linear_unit.png", dpi=150)
print("\nSaved pictures/04_descent.png and pictures/04_linear_unit.png")
