# %% [markdown]
# # The chain rule
#
# A formula is a graph of small steps, and each step knows its own, *local* derivative.
# Along a path the local derivatives multiply, and where paths meet they add:
#
# $$\frac{\partial f}{\partial x} = \sum_{u \text{ made from } x}
# \frac{\partial f}{\partial u} \, \frac{\partial u}{\partial x}$$
#
# Take $f = x^2 \, (x + y)$, in which $x$ has two paths to $f$.

# %%
from pathlib import Path

from tinygrad_edu import Value, show

show.use_utf8()
Path("pictures").mkdir(exist_ok=True)

x, y = Value(3.0, "x"), Value(-1.0, "y")
u = (x**2).named("u")
v = (x + y).named("v")
f = (u * v).named("f")

f.backward()
print(f"f = {f.data},  ∂f/∂x = {x.grad},  ∂f/∂y = {y.grad}")

# %% [markdown]
# The number on an arrow is the local derivative. Multiply them along both paths from $x$ to $f$,
# and add: $6 \cdot 2 + 1 \cdot 9 = 21$.

# %%
show.draw(f).save("pictures/01_chain_rule.png")
show.draw(f)

# %% [markdown]
# ## Step by step
#
# `backward()` starts at $f$ and takes one arrow at a time, so no product is computed twice.

# %%
print(f"\n{show.explain(f)}\n")

# %% [markdown]
# ## As formulas
#
# The same rules run on symbols as well as on numbers.

# %%
print(f"{show.derive(f)}\n")

# %% [markdown]
# ## Is it right?
#
# A gradient is a prediction: nudge $x$, and $f$ moves 21 times as far.

# %%
for nudge in (0.1, 0.01, 0.001):
    moved = (x + nudge) ** 2 * (x + nudge + y)
    print(f"nudge x by {nudge:<5}: f moves {(moved.data - f.data) / nudge:.3f} times as far")

# %% [markdown]
# ## Your turn
#
# Switch on **Quiz** below, and type each gradient before it is shown. If you run this as a script,
# open the saved page in a browser.

# %%
show.explain(f).save("pictures/01_chain_rule.html")
print("\nSaved pictures/01_chain_rule.png and pictures/01_chain_rule.html")
show.explain(f)
