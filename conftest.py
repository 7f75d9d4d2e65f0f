import gc
import os
import sys

# The tests run in several processes, whose BLAS threads would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# nbformat would import this optional checker of web addresses, which takes seconds.
sys.modules["rfc3987_syntax"] = None


def pytest_collection_finish():
    gc.freeze()  # or every large graph makes the garbage collector search all tests and libraries
