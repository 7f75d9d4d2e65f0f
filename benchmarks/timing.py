"""Side-by-side timing for the benchmarks."""

import time

import numpy as np
from threadpoolctl import threadpool_info


def fastest(*contestants, rounds=7, pause=0.0, before=None):
    """The least time in seconds of each function. They take turns, so all meet the same noise.

    `pause` lets the spinning threads of one library fall asleep before the next one starts.
    `before` runs ahead of each turn, and is not timed.
    """
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for number, run in enumerate(contestants):
            time.sleep(pause)
            if before:
                before()
            start = time.perf_counter()
            run()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def readable(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def report(work, peer, ours, theirs, target=None, show=readable):
    """Print one row of a Markdown table. The ratio is the peer's cost over ours."""
    ratio = theirs / ours
    verdict = (
        "" if target is None else f"{round(target, 2):g}x" + (" MISSED" if ratio < target else "")
    )
    cells = (work, peer, show(ours), show(theirs), f"{ratio:.{2 if ratio < 2 else 1}f}x", verdict)
    print("| " + " | ".join(cells) + " |", flush=True)


def machine():
    """The processor and NumPy's BLAS kernel, on which many ratios depend."""
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    vectors = [name for name in ("avx512f", "avx2", "neon") if get_host_cpu_features().get(name)]
    kernels = {
        f"{p['internal_api']} {p.get('architecture')}"
        for p in threadpool_info()
        if p["user_api"] == "blas"
    }
    processor = " ".join([get_host_cpu_name(), *vectors[:1]])
    return f"Processor: {processor}. NumPy {np.__version__}, with BLAS: {', '.join(kernels)}."


def heading():
    print(machine(), end="\n\n")
    print("| Work | Peer | Ours | Peer's | Ratio | Target |\n|---|---|---|---|---|---|")
