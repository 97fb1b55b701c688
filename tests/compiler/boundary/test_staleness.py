"""A stored plan is used for the same program, and never for one that differs in anything that staging has read."""

import builtins
import re
import sys

import numpy as np
import pytest

import lantern
from lantern import nn
from lantern.compiler import pipeline
from lantern.compiler.codegen import choice
from tests.compiler.boundary.programs import close, outcome

pytestmark = pytest.mark.warm


def editions(text):
    """In the text, «a|b» is `a` before the edit and `b` after it."""
    return [re.sub(r"«(.*?)\|(.*?)»", rf"\{side}", text, flags=re.S) for side in (1, 2)]


POINT = "@dataclasses.dataclass\nclass P:\n"
EDITS = {
    "a constant": "def f(x): return x * «2|3»",
    "the type of a constant": "def f(x): return «1|True», «0.0|-0.0»",
    "the sign of zero": "def f(x): return «0.0|-0.0»",
    "an operator": "def f(x): return x «+|-» 1",
    "a helper": "def g(x): return x + «1|2»\ndef f(x): return g(x)",
    "a nested function": "def f(x):\n    g = lambda y: y + «1|2»\n    return g(x)",
    "a global": "K = «2.0|3.0»\ndef f(x): return x * K",
    "a global string": "K = 'é«a|b»'\ndef f(x): return K",
    "a global's item": "K = {'a': [(1, «2|3»)]}\ndef f(x): return K['a'][0]",
    "a dict's order": "K = dict(«a=1, b=1|b=1, a=1»)\ndef f(x): return list(K)",
    "a global that hides a builtin": "«|abs = np.negative»\ndef f(x): return abs(x)",
    "a global that is now defined": "«|K = 1»\ndef f(x): return K",
    "an alias of a function": "g = np.«sign|square»\ndef f(x): return g(x)",
    "an alias of a module": "m = «np|math»\ndef f(x): return m.sqrt(len(x))",
    "an alias of a dtype": "T = np.dtype('«f|d»')\ndef f(x): return x.astype(T)",
    "limits": "L = np.finfo('«f|d»')\ndef f(x): return L.eps",
    "a default": "def f(x, k=«2|3»): return x * k",
    "a keyword's default": "def f(x, *, k='«a|b»'): return k",
    "a new default": "def g(x, k«|=2»): return x * k\ndef f(x): return g(x)",
    "a new default of a keyword": "def g(x, *, k«|=2»): return x * k\ndef f(x): return g(x)",
    "a parameter's name": "def g(«a, b|b, a»): return «a - b|b - a»\ndef f(x): return g(a=x, b=1)",
    "a cell": "def make(k):\n    return lambda x: x * k\nf = make(«2|3»)",
    "a function in a cell": "def make(g):\n    return lambda x: g(x)\nf = make(lambda x: x + «1|2»)",
    "a partial": "g = functools.partial(np.sum, keepdims=«True|False»)\ndef f(x): return g(x)",
    "a class attribute": "class C:\n    k = «2|3»\ndef f(x): return x * C().k",
    "an attribute of a class that has no instances": "class C(int):\n    k = «2|3»\ndef f(x): return x * C.k",
    "a method": "class C:\n    def g(self): return «1|2»\ndef f(x): return C().g()",
    "a new method": "class C:\n    «pass|def __len__(self): return 0»\ndef f(x): return bool(C())",
    "a method that becomes a property": "class C:\n    «|@property»\n    def g(self): return 1\n"
    "def f(x): return callable(C().g)",
    "a setter": "class C:\n    k = property(lambda self: 1«|, lambda self, k: None»)\ndef f(x): C().k = 2",
    "slots": "class C:\n    __slots__ = ('«a|b»',)\ndef f(x): C().a = 1",
    "a class's name": "class «A|B»: pass\nC = «A|B»\ndef f(x): return C.__name__",
    "a base class": "class A: pass\nclass B«|(A)»: pass\ndef f(x): return isinstance(B(), A)",
    "the order of bases": "class A:\n    def g(self): return 1\nclass B:\n    def g(self): return 2\n"
    "class C(«A, B|B, A»):\n    def g(self): return super().g()\ndef f(x): return C().g()",
    "two classes that are now one": "def make():\n    class C: pass\n    return C\nA = make()\nB = «make()|A»\n"
    "def f(x): return A is B",
    "one class that is now two": "def make():\n    class C: pass\n    return C\nA = make()\nB = «A|make()»\n"
    "def f(x): return A is B",
    "a registration with an ABC": "class A(abc.ABC): pass\nclass B: pass\n«|A.register(B)»\n"
    "def f(x): return isinstance(B(), A)",
    "the order of fields": POINT + "    «a|b»: int\n    «b|a»: int\ndef f(x): return P(1, 2).a",
    "a field's default": POINT + "    a: float = «1.0|2.0»\ndef f(x): return P()",
    "a field's factory": POINT + "    a: list = dataclasses.field(default_factory=lambda: [«1|2»])\n"
    "def f(x): return P().a",
    "a field that is not compared": POINT + "    a: int = dataclasses.field(compare=«True|False»)\n"
    "def f(x): return P(1) == P(2)",
    "a field that takes only a keyword": POINT + "    a: int = dataclasses.field(kw_only=«False|True»)\n"
    "def f(x): return P(1).a",
    "an InitVar": POINT + "    k: dataclasses.InitVar[int] = «1|2»\n    def __post_init__(self, k): self.a = k\n"
    "def f(x): return P().a",
    "a new __post_init__": POINT + "    a: int\n    «|def __post_init__(self): self.a = 0»\ndef f(x): return P(1).a",
    "a frozen dataclass": "@dataclasses.dataclass(frozen=«False|True»)\nclass P:\n    a: int\ndef f(x): P(1).a = 2",
    "a base's fields": POINT + "    a: int = «1|2»\nclass Q(P): pass\ndef f(x): return Q().a",
    "a pattern's fields": "class C:\n    __match_args__ = ('«a|b»',)\n    a, b = 1, 2\n"
    "def f(x):\n    match C():\n        case C(k): return k",
    "a named tuple's fields": "N = collections.namedtuple('N', '«a b|b a»')\narguments = (N(1.0, 2.0),)\n"
    "def f(n): return n.a",
    "a named tuple's default": "class N(typing.NamedTuple):\n    a: int = «1|2»\ndef f(x): return N().a",
    "an enum's value": "class E(enum.Enum):\n    A = «1|2»\ndef f(x): return E.A.value",
    "an IntEnum's value": "class E(enum.IntEnum):\n    A = «1|2»\ndef f(x): return x * E.A",
    "an enum's member": "E = enum.Enum('E', 'A B')\narguments = (E.«A|B»,)\ndef f(e): return e is E.A",
    "an enum's alias": "class E(enum.Enum):\n    A = 1\n    B = «2|1»\ndef f(x): return E.A is E.B",
    "a node's class": POINT + "    next: 'P'\n@dataclasses.dataclass\nclass Leaf:\n    k = «1.0|2.0»\n"
    "arguments = (P(P(Leaf())),)\ndef f(p): return f(p.next) if isinstance(p, P) else p.k",
    "an exception's class": "class Oops(«ValueError|KeyError»): pass\nE = «Oops|KeyError»\ndef f(x): raise E(1)",
    "a pattern": "R = re.compile('«a|b»')\ndef f(x): return R.pattern",
    "argnums": "def g(a, b): return a * b\nh = lantern.grad(g, «0|1»)\ndef f(x): return h(2.0, 3.0)",
    "argnums of diff": "@lantern.diff(argnums=«0|1»)\ndef g(a, b): return a * b\ndef f(x): return g.grad(2.0, 3.0)",
    "a compiled helper": "@lantern.diff\ndef g(x): return x + «1|2»\ndef f(x): return g(x)",
    "a custom rule": "g = lantern.custom_jvp(lambda a: a)\ng.defjvp(lambda p, t: (p[0], «2|3» * t[0]))\n"
    "def f(x): return lantern.grad(g)(1.0)",
    "a changed argument": "changed = {'n': «1|1.0»}\narguments = (changed,)\ndef f(d): d['n'] += 1",
    "two arguments that are now one": "a = [0]\narguments = a, «[0]|a»\ndef f(a, b):\n    a[0] = 1\n    return b[0]",
    "arrays that now overlap": "arguments = x, «x.copy()|x»\ndef f(a, b):\n    a += 1\n    return b",
    "a shape": "x = np.ones(«2|3»)\ndef f(x): return len(x)",
    "a layout": "x = x«|[::-1]»\ndef f(x): return x[0]",
}
# These cannot be described exactly, so they are staged by every process.
UNSTORABLE = {
    "an enum with an operator": "class E(enum.Enum):\n    A = 1\n    def __str__(self): return '«a|b»'\n"
    "def f(x): return str(E.A)",
    "a named tuple with an operator": "import typing\nclass V(typing.NamedTuple):\n    a: float\n"
    "    def __abs__(self): return «1|2» * self.a\ndef f(x): return abs(V(3.0))",
    "enums that sort themselves": "class E(enum.Enum):\n    A = 1\n    B = 2\n"
    "    def __lt__(self, other): return self.value «<|>» other.value\ndef f(x): return sorted([E.A, E.B])[0].value",
    "a metaclass": "class M(type):\n    def __len__(cls): return «1|2»\nclass C(metaclass=M): pass\n"
    "def f(x): return len(C)",
    "a subscript of a class": "class C:\n    def __class_getitem__(cls, k): return «1|2»\ndef f(x): return C[0]",
    "a node of a class with no name": POINT + "    next: 'P'\ndef make():\n    class Leaf:\n        k = «1.0|2.0»\n"
    "    return Leaf()\narguments = (P(make()),)\ndef f(p): return f(p.next) if isinstance(p, P) else p.k",
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_takes_effect(programs, edit):
    before, after = editions(EDITS[edit])
    first = programs.run(before)
    assert programs.run("# a comment\n" + before) == first and not programs.staged
    assert programs.run(after) != first


@pytest.mark.parametrize("edit", UNSTORABLE)
def test_what_cannot_be_described_is_not_stored(programs, edit):
    before, after = editions(UNSTORABLE[edit])
    assert programs.run(before) != programs.run(after) and not programs.plans()


@pytest.mark.parametrize("body", ["return helpers.K", "from helpers import K\n    return K"])
def test_a_variable_of_another_module(programs, body):
    for value, stages in (1, 1), (1, 0), (2, 1):
        programs.load(f"K = {value}", "helpers")
        programs.run(f"import helpers\ndef f(x):\n    {body}")
        assert programs.staged == stages


def test_a_module_that_has_been_installed_since(programs):
    program = "def f(x):\n    import helpers\n    return 1"
    assert programs.run(program) == "ModuleNotFoundError"
    programs.load("", "helpers")
    assert programs.run(program) == "(1, None)"


@pytest.mark.parametrize(
    ("owner", "name", "value", "expression"),
    [(np, "pi", 3.0, "np.pi"), (np, "sign", np.square, "np.sign(x)"), (builtins, "ord", len, "ord('a')")],
)
def test_a_library_that_has_been_patched(programs, monkeypatch, owner, name, value, expression):
    first = programs.run(program := f"def f(x): return {expression}")
    monkeypatch.setattr(owner, name, value)
    assert programs.run(program) != first


def test_a_variable_of_the_process(programs, monkeypatch):
    for word, stages in ("a", 1), ("a", 0), ("b", 1):
        monkeypatch.setattr(sys, "argv", ["program", word])
        assert programs.run("def f(x): return sys.argv[1]") == f"({word!r}, None)" and programs.staged == stages


def test_a_layer_that_has_been_patched(programs, monkeypatch):
    program = "from lantern import nn\nlayer = nn.ReLU()\ndef f(x): return layer(x - 2)"
    close(lantern.diff((module := programs.load(program)).f)(module.x), [0, 0, 1])
    monkeypatch.setattr(nn.activations, "relu", np.abs)
    close(lantern.diff((module := programs.load(program)).f)(module.x), [1, 0, 1])


def test_a_model_that_now_hides_an_array(programs):
    program = """
    from lantern import nn
    class M(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.more = np.ones(2), collections.deque({})
    def f(model): return model.w.sum()
    """
    for stages in 1, 0:
        module = programs.load(program.format("[]"))
        assert lantern.grad(module.f)(module.M()).w.tolist() == [1, 1] and programs.staged == stages
    module = programs.load(program.format("[np.ones(1)]"))
    with pytest.raises(TypeError, match="would be left out"):
        lantern.grad(module.f)(module.M())


def test_a_dict_that_another_thread_changes_during_the_compile(programs, monkeypatch):
    module, optimise = programs.load("K = {'a': 1}\ndef f(x): return len(K)"), pipeline.optimise
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "optimise", lambda program: (module.K.update(b=2), optimise(program)))
        assert lantern.diff(module.f)(0) == 2
    assert programs.run("K = {'a': 1, 'b': 2}\narguments = (0,)\ndef f(x): return len(K)") == "(2, None)"
    assert programs.run("K = {'a': 1}\narguments = (0,)\ndef f(x): return len(K)") == "(1, None)"
    assert not programs.staged


def test_errstate(programs):
    program = "def f(x): return np.log(x - 1)[0]"
    with np.errstate(divide="ignore"):
        assert "-inf" in programs.run(program)
    for stages in 1, 0:
        with np.errstate(divide="raise"):
            assert programs.run(program) == "FloatingPointError" and programs.staged == stages


def test_how_the_function_is_transformed(programs):
    ways = {
        "(np.float64(6.0), None)": lantern.diff,
        "(3.0, None)": lantern.grad,
        "(2.0, None)": lambda f: lantern.grad(f, 1),
        "((np.float64(6.0), 3.0), None)": lantern.value_and_grad,
        "(0.0, None)": lambda f: lantern.grad(lantern.grad(f)),
    }
    for stages in 1, 0:
        for expected, way in ways.items():
            module = programs.load("arguments = 2.0, 3.0\ndef f(a, b): return np.multiply(a, b)")
            assert (outcome(module, way), programs.staged) == (expected, stages)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(np, "__version__", "9"),
        lambda patch: patch.setattr(sys, "version", "3.99"),
        lambda patch: patch.setenv("CXX", "c++ -O0 -DANOTHER_FLAG"),
        lambda patch: patch.setenv("LANTERN_BACKEND", "llvm"),
        lambda patch: patch.setattr(choice.cpp, "_machine_and_headers", lambda: ["another processor"]),
        lambda patch: patch.setattr("scipy.__version__", "9"),
    ],
    ids=["NumPy", "Python", "flags", "back end", "processor", "SciPy"],
)
def test_another_installation(programs, monkeypatch, change):
    monkeypatch.setenv("LANTERN_BACKEND", "cpp")
    programs.run(program := "from scipy.special import expit\ndef f(x): return expit(x * 0)")
    change(monkeypatch)
    for stages in 1, 0:
        programs.run(program)
        assert programs.staged == stages
