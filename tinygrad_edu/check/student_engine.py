"""`check_engine`: test a student's own micrograd-style class on a series of small expressions.

Each expression needs one thing more than those before it, so the first that fails shows the cause.
They are small enough for a backward pass that takes exponential time.
"""

import math
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine import Value, recording
from ..phrases import listed
from .report import Report, overview

Engine = Callable[[float], Any]
Point = dict[str, float]

# Each op: its method, its usual form, and other forms, which a class need not support.
OPS = {
    "add": ("__add__", "a + b", "a + 2", "2 + a"),
    "mul": ("__mul__", "a * b", "a * 2", "2 * a"),
    "pow": ("__pow__", "a ** 3", "a ** -2", "a ** 0.5", "a ** b"),
    "neg": ("__neg__", "-a"),
    "sub": ("__sub__", "a - b", "a - 2", "2 - a"),
    "div": ("__truediv__", "a / b", "a / 2", "2 / a"),
} | {name: (name, f"a.{name}()") for name in ("exp", "log", "tanh", "sigmoid", "relu")}
BASIC = ("add", "mul")  # the other tests are built from these
POINTS = [
    dict(zip("abc", p, strict=True)) for p in [(1.5, 4.0, 5.0), (-0.7, 2.5, 3.0), (0.4, -3.0, -2.0)]
]
POINTS[0] |= {"x": 0.5, "y": 2.4}  # for the tests of the walk, which use only this point
EQUAL = "h = a + b; k = c + x; out = h * k"  # h and k are both 5.5
AGAIN = "(a * b).backward(); a.grad *= 0; b.grad *= 0; out = a * b"
SHARED = ["h + h", "h * c + h", "h + h * c", "h * c * c + h", "h + c * (c * h)"]  # with h = a * b
DEPTH = 2000  # twice Python's usual recursion limit

CAUSES = {
    "forward value": ("{op!r} computes the wrong value.", "Check its forward formula."),
    "rule": (
        "the backward rule of {op!r} is wrong.",
        "Each input must get its local derivative * out.grad.",
    ),
    "seed": (
        "the gradient of the result is not set to 1.",
        "d(out)/d(out) is 1. backward() must start from that, as in self.grad = 1, and then run "
        "the rule of each node.",
    ),
    "missing upstream": (
        "{op!r} ignores the upstream gradient.",
        "That is the local derivative alone. The chain rule multiplies it by the gradient of the "
        "op's result, out.grad. Only the last result starts with a gradient of 1.",
    ),
    "overwritten": (
        "{op!r} overwrites a gradient that it should add to.",
        "A node that is used twice gets a gradient from each use, and only one was kept. Write += "
        "in place of =. If you did, see whether a set of nodes drops the second use.",
    ),
    "missing child": (
        "backward() does not reach an input of {op!r}.",
        "The rule of h never ran, though backward() does get past other inputs. The result of an "
        "op must list each input among its children, as in Value(data, (self, other)), and "
        "backward() must visit them all.",
    ),
    "stops early": (
        "no gradient gets past the inputs of the last op.",
        "Either the ops do not list their inputs as children, or backward() does not run the rules "
        "of those children, or it runs them before their gradients arrive.",
    ),
    "equal values": (
        "backward() skips a node whose value equals that of another.",
        "h and k are two nodes with the same data. Keep the nodes themselves in the visited set, "
        "and not their data. Do not define __eq__ or __hash__ by the data.",
    ),
    "old state": (
        "backward() is right on a first graph, but wrong on a second with the same leaves.",
        "Something is kept from one call to the next. Make the list and the visited set anew in "
        "each call: a default such as topo=[] is made only once, and so is a global.",
    ),
    "order": (
        "backward() does not go in reverse topological order.",
        "A node passed its gradient on before all of it had arrived, or never did. List every node "
        "after its inputs, then run the rules from the end of that list to its start.",
    ),
    "visited twice": (
        "backward() visits a node twice.",
        "h is used twice, and passed on the same gradient more than once. Keep a set of visited "
        "nodes, list each once in topological order, and run the rules in reverse.",
    ),
}
OF_BACKWARD = ("seed", "order", "stops early")  # an op's test shows them, but it is not to blame


@dataclass
class Test:
    part: str  # an op, or "backward"
    needs: str  # what is new in it: "rule", "child", "upstream", "sum", "order" or a cause
    code: str
    optional: bool = False  # an error is then only a note


@recording(True)
@np.errstate(all="ignore")
def check_engine(cls: Engine) -> Report:
    """Check your own micrograd-style class, and name the cause of a wrong gradient.

    It needs `cls(number)`, `.data`, `.grad` and `.backward()`. The report's `results` has a report
    for each of the usual ops, and one for the walk of "backward".

    >>> from tinygrad_edu import Value, check_engine
    >>> check_engine(Value).status
    'pass'
    """
    if not callable(cls):
        raise TypeError("check_engine needs the class, and no instance: check_engine(Value).")
    example = cls(1.0)
    ops = [op for op, (method, *_) in OPS.items() if hasattr(example, method)]
    results = {part: Report("unchecked", "it was not tested.") for part in (*OPS, "backward")}
    failures: list[Report] = []
    unsupported, basics_work = [], True
    for test in _tests(cls, ops):
        if results[test.part].status in ("fail", "inconclusive"):
            continue
        report = _check(cls, test)
        if test.optional and report.kind == "error":
            if test.needs != "child":  # its form is in the list already
                unsupported.append(test.code.removeprefix("out = "))
            continue
        if not report.ok and not basics_work:
            report = Report("inconclusive", "it cannot be judged until the first fault is fixed.")
        elif not report.ok:
            failures.append(report)
            basics_work = test.optional or test.part not in (*BASIC, "backward")
        results["backward" if report.kind in OF_BACKWARD else test.part] = report

    missing = listed((op for op in OPS if op not in ops), len(OPS))
    notes = [missing and f"Missing: {missing}."]
    if unsupported:
        notes.append(f"Note: these forms raise an error: {listed(unsupported, 12)}.")
    if any(form.startswith("2") for form in unsupported):
        notes.append("A number on the left needs a reflected operator, such as __radd__.")
    table = overview({part: results[part] for part in (*ops, "backward")})
    if failures:
        first, details = failures[0], list(failures[0].details)
        for other in failures[1:]:
            details += [f"Also, perhaps as a result, {other.summary}", *other.details]
        return replace(first, details=(*details, *table, *notes), results=results)
    if not results["backward"].ok:
        summary = "the chain rule cannot be tested until the class has + and *."
        return Report("inconclusive", summary, (*table, *notes), results=results)
    notes = [f"Checked backward(), and the ops {', '.join(ops)}.", *notes, _depth_note(cls)]
    return Report(
        "pass", "your engine agrees with finite differences.", tuple(notes), results=results
    )


def _tests(cls: Engine, ops: list[str]) -> Iterator[Test]:
    forms = {op: list(OPS[op][1:]) for op in ops}
    if "pow" in ops and _check(cls, Test("pow", "rule", "out = a ** 3")).kind == "error":
        forms["pow"].reverse()  # the exponent may have to be a node
    term = {op: usual if "." in usual else f"({usual})" for op, (usual, *_) in forms.items()}

    has_basics = all(op in ops for op in BASIC)
    if has_basics:
        yield from (Test(op, "rule", f"out = {forms[op][0]}") for op in BASIC)
        yield from (Test(op, "child", code) for op in BASIC for code in _on_results(forms[op][0]))
        yield from (Test(op, "upstream", f"out = {term[op]} * c") for op in BASIC)
        yield Test("backward", "equal values", EQUAL)
        yield from (Test("add", "sum", "out = a + a"), Test("mul", "sum", "out = a * a"))
        yield from (Test(op, "sum", f"out = {term[op]} + {term[op]}") for op in BASIC)
        yield from (Test("backward", "order", f"h = a * b; out = {code}") for code in SHARED)
        yield Test("backward", "old state", AGAIN, optional=True)
    for op, (usual, *others) in forms.items():
        yield Test(op, "rule", f"out = {usual}")
        if has_basics:
            yield Test(op, "upstream", f"out = {term[op]} * c")
            yield Test(op, "sum", f"out = {term[op]} + {term[op]}")
        yield from (Test(op, "rule", f"out = {form}", optional=True) for form in others)
        if has_basics:
            for form in forms[op]:
                yield from (Test(op, "child", code, form != usual) for code in _on_results(form))


def _on_results(form: str) -> list[str]:
    """The form with h for each input in turn. A leaf has no rule, so it hides a missing child."""
    return [
        f"h = x * y; out = {form[: name.start()]}h{form[name.end() :]}"
        for name in re.finditer(r"\b[ab]\b", form)
    ]


def _run(cls: Engine, code: str, point: Point) -> dict[str, Any]:
    """The nodes that the code makes or uses, by name. The code is always our own."""
    nodes = {name: cls(x) for name, x in point.items()}
    exec(code, {}, nodes)
    return nodes


def _expected(code: str, point: Point) -> Point:
    """The value of `out`, and each leaf's gradient by central differences."""

    def f(moved: Point) -> float:
        return _run(Value, code, point | moved)["out"].data

    slopes = {
        f"{name}.grad": (f({name: x + 1e-6}) - f({name: x - 1e-6})) / 2e-6
        for name, x in point.items()
    }
    return {"out.data": f({})} | slopes


def _check(cls: Engine, test: Test) -> Report:
    # The order of a set of nodes depends on their addresses, so a wrong walk can be right by luck.
    # It is tried again, and the earlier graphs are kept so that the addresses differ.
    graphs = []
    is_of_walk = test.needs in ("child", "equal values", "order")
    for numbers in POINTS[:1] * 12 if is_of_walk else POINTS:
        point = {name: x for name, x in numbers.items() if re.search(rf"\b{name}\b", test.code)}
        expected = _expected(test.code, point)
        if math.isnan(expected["out.data"]):  # outside the op's domain
            continue
        leaves = "; ".join(
            f"{name} = {getattr(cls, '__name__', 'Value')}({x})" for name, x in point.items()
        )
        lines = [f"    {leaves}", f"    {test.code}; out.backward()"]
        op = test.part if test.part in OPS else None
        try:
            graphs.append(nodes := _run(cls, test.code, point))
            if nodes["out"] is None:
                raise TypeError("the result is None. Is a `return` missing?")
            found = {"out.data": float(nodes["out"].data)}
            nodes["out"].backward()
            found |= {f"{name}.grad": float(nodes[name].grad or 0) for name in point}
            seed = nodes["out"].grad
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            lines.append(f"{type(error).__name__}: {error}")
            if frame.name not in ("<module>", "_check"):
                lines[-1] += f" (in {frame.name}, line {frame.lineno})"
            return Report(
                "fail", f"a test of {test.part!r} raises an error.", tuple(lines), op, "error"
            )
        if wrong := [name for name in expected if not _close(found[name], expected[name])]:
            if test.needs == "child" and found["x.grad"] == 0:
                kind = _why_not_reached(cls, test)
            elif test.needs == "child" and test.part in BASIC:
                continue  # the gradient arrives, and the later tests say why it is wrong
            else:
                kind = _cause(test, found, expected, wrong[0], point, seed)
            summary, remedy = CAUSES[kind]
            for name in wrong[:1] if kind == "forward value" else wrong:
                lines.append(
                    f"      {name} is {found[name]:.6g}, but should be {expected[name]:.6g}"
                )
            op = None if kind in OF_BACKWARD else op
            return Report("fail", summary.format(op=op), (*lines, remedy), op, kind)
    return Report("pass", f"{test.part!r} agrees with finite differences.")


def _cause(test: Test, found: Point, expected: Point, name: str, point: Point, seed: Any) -> str:
    """The mistake that makes the number `name` wrong, given that the earlier tests have passed."""
    mine, right = found[name], expected[name]
    if name == "out.data":
        return "forward value"
    if test.needs in ("equal values", "old state"):
        return test.needs
    if test.needs == "order":  # all its numbers are positive, so no term cancels another
        return "visited twice" if mine > right else "order"
    if test.needs == "sum" and _close(2 * mine, right):
        return "overwritten"
    if test.needs == "upstream" and _close(mine * point["c"], right):
        return "missing upstream"
    if test.code == "out = a + b" and found["a.grad"] == found["b.grad"] == (seed or 0) != 1:
        return "seed"
    return "rule"


def _why_not_reached(cls: Engine, test: Test) -> str:
    """Why no gradient gets through h to its input x."""

    def reaches(code: str, calls: int) -> bool:
        nodes = _run(cls, code, POINTS[0])
        with suppress(Exception):  # an engine may refuse a second call
            for _ in range(calls):
                nodes["out"].backward()
        return bool(nodes["x"].grad)

    # If the rule of h ran too early, then a second call passes on what h got in the first.
    if all(reaches(test.code, 2) for _ in range(12)):
        return "order"
    others = (code for op in BASIC for code in _on_results(OPS[op][1]))
    return "missing child" if any(reaches(code, 1) for code in others) else "stops early"


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-7)  # so that float32 is good enough


def _depth_note(cls: Engine) -> str:
    try:
        sum((cls(1.0) for _ in range(DEPTH)), cls(1.0)).backward()
    except RecursionError:
        return (
            f"Note: backward() reaches Python's recursion limit on a sum of {DEPTH:,} terms. For "
            "so deep a graph, use a loop and a stack in place of recursion."
        )
    return ""
