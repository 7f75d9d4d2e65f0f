"""Each usual mistake, in engines of four styles, gets its cause and a small expression."""

import numpy as np
import pytest

from tests.check.student_engines import RIGHT, STYLES, WRONG, Closures, Recursive, Stored, engine
from tinygrad_edu import Tensor, Value, check_engine, no_grad

styles = pytest.mark.parametrize("style", STYLES)


def text(report):
    return " ".join(str(report).split())


def failed(report):
    return [part for part, result in report.results.items() if result.status == "fail"]


@styles
def test_a_right_engine_passes_with_what_it_lacks(style):
    report = check_engine(engine(style))
    assert report.ok and "Missing: pow, neg, sigmoid." in text(report), report
    assert "2 + a" in text(report) and "__radd__" in text(report)
    assert ("recursion limit" in text(report)) == (style in (Closures, Recursive))
    assert report.results["tanh"].ok and report.results["pow"].status == "unchecked"


def test_our_own_nodes_pass():
    with no_grad():
        report = check_engine(Value)
    assert all(report.results.values()) and "Note" not in text(report), report
    assert check_engine(lambda x: Tensor(np.float32(x), requires_grad=True)).ok


@styles
@pytest.mark.parametrize(
    ("mistake", "where", "kind", "op", "code"),
    [
        ("=", None, "overwritten", "add", "out = a + a;"),
        ("=", "mul", "overwritten", "mul", "out = a * a;"),
        ("=", "tanh", "overwritten", "tanh", "out = a.tanh() + a.tanh();"),
        ("upstream", None, "missing upstream", "add", "out = (a + b) * c;"),
        ("upstream", "mul", "missing upstream", "mul", "out = (a * b) * c;"),
        ("upstream", "exp", "missing upstream", "exp", "out = a.exp() * c;"),
        ("seed", None, "seed", None, "out = a + b;"),
        ("order", None, "order", None, "h = a * b; out = h "),
        ("twice", None, "visited twice", None, "h = a * b; out = h "),
    ],
)
def test_the_cause_is_named(style, mistake, where, kind, op, code):
    report = check_engine(engine(style, mistake, where))
    assert (report.status, report.kind, report.op) == ("fail", kind, op), report
    assert code in text(report) and failed(report) == [op or "backward"] and str(report).isascii()


@styles
@pytest.mark.parametrize(("mistake", "op"), WRONG)
def test_a_wrong_formula_is_found_in_its_op(style, mistake, op):
    report = check_engine(engine(style, mistake, op))
    assert (report.kind, report.op) == ({"forward": "forward value"}.get(mistake, mistake), op)
    assert failed(report) == [op]


@styles
def test_rules_that_run_too_early_are_told_from_rules_that_never_run(style):
    report = check_engine(engine(style, "forwards"))
    assert report.kind == ("stops early" if style is Stored else "order"), report
    assert failed(report) == ["backward"] and "out = h + b;" in text(report)


def forgetful(ops, positions):
    """An engine whose rules are right, but whose `ops` leave some inputs out of the children."""

    def link(self, inputs, slopes):
        Closures.link(self, inputs, slopes)
        if self.op in ops:
            self.inputs = {node for i, node in enumerate(inputs) if i not in positions}

    return engine(Closures, link=link)


@pytest.mark.parametrize(
    ("op", "positions"),
    [(op, [0]) for op in RIGHT]
    + [(op, positions) for op in ("add", "mul", "sub", "div") for positions in ([1], [0, 1])],
)
def test_a_missing_child_is_found_in_its_op(op, positions):
    report = check_engine(forgetful([op], positions))
    assert (report.kind, report.op, failed(report)) == ("missing child", op, [op]), report


def test_children_that_are_missing_in_every_op():
    report = check_engine(forgetful(RIGHT, [1]))
    assert (report.kind, report.op) == ("missing child", "add") and not report.results["mul"]
    report = check_engine(forgetful(RIGHT, [0, 1]))  # it acts like a backward() with no loop
    assert (report.kind, report.op) == ("stops early", None) and "Either" in text(report)


def test_a_missing_child_in_a_reflected_operator():
    def rsub(self, number):
        out = type(self)(number) - self
        out.inputs = ()
        return out

    report = check_engine(engine(Closures, __rsub__=rsub))
    assert (report.kind, report.op) == ("missing child", "sub") and "2 - h" in text(report)


def test_a_list_that_is_kept_between_calls():
    nodes = []

    def backward(self, is_root=True):
        for node in self.inputs:
            node.backward(False)
        if self not in nodes:
            nodes.append(self)
        if is_root:
            self.grad = 1.0
            for node in reversed(nodes):
                node.rule()

    report = check_engine(engine(Closures, backward=backward))
    assert (report.kind, failed(report)) == ("old state", ["backward"]), report


def test_nodes_that_are_compared_by_their_data():
    methods = {"__eq__": lambda a, b: a.data == b.data, "__hash__": lambda a: hash(a.data)}
    report = check_engine(engine(Closures, **methods))
    assert (report.kind, failed(report)) == ("equal values", ["backward"]), report


def test_the_numbers_are_shown():
    report = text(check_engine(engine(Stored, "rule", "mul")))
    assert "a = Value(1.5); b = Value(4.0) out = a * b; out.backward()" in report
    assert "a.grad is 1.5, but should be 4 b.grad is 4, but should be 1.5" in report


def test_a_walk_that_is_often_right_by_luck_is_always_found():
    assert {check_engine(engine(Closures, "order")).kind for _ in range(20)} == {"order"}


def test_a_reflected_operator_that_is_there_must_be_right():
    report = check_engine(engine(Stored, __rsub__=lambda self, other: self - other))
    assert (report.kind, report.op) == ("forward value", "sub") and "out = 2 - a" in text(report)


def test_an_exponent_that_must_be_a_node():
    def power(self, other):
        x, y = self.data, other.data
        out = type(self)(x**y)
        out.link([self, other], [y * x ** (y - 1), x**y * np.log(x)])
        return out

    report = check_engine(engine(Stored, __pow__=power))
    assert report.ok and report.results["pow"].ok and "a ** 3" in text(report), report


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"tanh": lambda self: None}, "`return` missing"),
        ({"exp": lambda self: self.value}, "no attribute 'value' (in <lambda>, line"),
        ({"backward": lambda self: self.backward()}, "RecursionError"),
    ],
)
def test_an_error_is_reported(methods, message):
    report = check_engine(engine(Stored, **methods))
    assert (report.status, report.kind) == ("fail", "error") and message in text(report), report


def test_two_faults_are_both_shown_and_the_rest_gets_credit():
    report = check_engine(engine(Stored, "rule", "div", tanh=lambda self: self.exp()))
    assert failed(report) == ["div", "tanh"] and "'tanh' computes the wrong value" in text(report)
    assert sum(result.ok for result in report.results.values()) == 7


def test_a_class_with_too_few_ops_does_not_pass():
    class Empty:
        def __init__(self, data):
            self.data, self.grad = data, 0

    assert check_engine(Empty).status == "inconclusive"
    with pytest.raises(TypeError, match="needs the class"):
        check_engine(Value(1.0))
