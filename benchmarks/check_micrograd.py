"""Check that `check_engine` passes micrograd's `Value` and ours, and fails a broken micrograd."""

import inspect

from micrograd import engine

from tinygrad_edu import Value, check_engine

# A change to micrograd's source, and the kind of mistake that it is.
MISTAKES = [
    (".grad +=", ".grad =", "overwritten"),
    ("self.grad = 1", "pass", "seed"),
    (" * out.grad", "", "missing upstream"),
    ("reversed(topo)", "topo", "order"),
    ("if v not in visited", "if True", "visited twice"),
    ("(self,), f'**", "(), f'**", "missing child"),
    ("(self, other), '*'", "(self,), '*'", "missing child"),
    ("topo = []", "topo = globals().setdefault('kept', [])", "old state"),
    ("(other-1)", "other", "rule"),
    ("other + (-self)", "self + (-other)", "forward value"),
]


def main():
    for name, cls in (("micrograd", engine.Value), ("tinygrad_edu", Value)):
        report = check_engine(cls)
        print(f"{name}\n{report}\n")
        assert report.ok
    for old, new, kind in MISTAKES:
        namespace = {}
        exec(inspect.getsource(engine).replace(old, new), namespace)
        report = check_engine(namespace["Value"])
        print(f"micrograd with {new!r} for {old!r}\n{report}\n")
        assert report.kind == kind


if __name__ == "__main__":
    main()
