"""How the engine's time and memory grow with a graph.

    python benchmarks/scaling.py

Each row builds a graph, runs backward and frees it, with the garbage collector on and then off.
Time is CPU time, the best of a few runs. Memory is the peak that tracemalloc sees, in its own run.
"""

import gc
import time
import tracemalloc

import numpy as np

from tinygrad_edu import Tensor, Value, nn, stack


def chain_of_values(nodes):
    y = x = Value(0.5)
    for _ in range(nodes // 2):
        y = y * x + x
    y.backward()


def sum_of_values(nodes):
    leaves = [Value(float(i)) for i in range(nodes // 3)]
    sum(x * x for x in leaves).backward()


def stack_of_values(nodes):
    stack([Value(float(i)) for i in range(nodes)]).sum().backward()


def chain_of_tensors(nodes):
    y = x = Tensor([0.5, 0.25], requires_grad=True)
    for _ in range(nodes // 2):
        y = y * x + x
    y.sum().backward()


def rows_of_a_tensor(nodes):
    x = Tensor(np.ones((nodes // 2, 10)), requires_grad=True)
    sum(x).sum().backward()


def reused_weight(make_step):
    """A job that applies one 500 × 500 weight 1,000 times."""
    step = make_step(nn.Linear(500, 500, rng=0))

    def job():
        h = Tensor(np.ones(500))
        for _ in range(1000):
            h = step(h).tanh()
        h.sum().backward()

    return job


def after_reading_data(layer):
    layer.weight.data[0, 0] = 0.0  # from here on, the array may change behind the engine's back
    return layer


def seconds(job, *args, runs=3, collector=True):
    times = []
    for _ in range(runs):
        gc.collect()
        if not collector:
            gc.disable()
        start = time.process_time()
        job(*args)
        times.append(time.process_time() - start)
        gc.enable()
    return min(times)


def megabytes(job, *args):
    tracemalloc.start()
    job(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    print(f"{'graph':18}{'nodes':>10}{'seconds':>18}{'collector off':>18}{'MB':>18}")
    for job, largest in [
        (chain_of_values, 10**6),
        (sum_of_values, 10**6),
        (stack_of_values, 10**5),
        (chain_of_tensors, 10**5),
        (rows_of_a_tensor, 10**5),
    ]:
        before = None
        for nodes in largest // 100, largest // 10, largest:
            now = seconds(job, nodes), seconds(job, nodes, collector=False), megabytes(job, nodes)
            growth = (
                [f" ({ratio:.1f}x)" for ratio in np.divide(now, before)] if before else [""] * 3
            )
            cells = [f"{x:.3f}{ratio}".rjust(18) for x, ratio in zip(now, growth, strict=True)]
            print(f"{job.__name__.replace('_', ' '):18}{nodes:10,}", *cells, sep="")
            before = now

    print("\nOne 500 × 500 weight (2 MB), used 1,000 times in one graph")
    for name, make_step in [
        ("W @ h", lambda layer: layer.weight.__matmul__),
        ("Linear", lambda layer: layer),
        ("Linear, after .data", after_reading_data),
    ]:
        job = reused_weight(make_step)
        print(f"{name:22}{seconds(job, runs=1):6.2f} s{megabytes(job):8.1f} MB")


if __name__ == "__main__":
    main()
