"""Random statements, as lists of lines."""

import re

from tests.fuzz.expressions import ERROR_RATE, PLACES, Callee, call, can_call, expression, fill, usable
from tests.fuzz.kernels import FAMILIES

LONGEST_LIST = 6
KERNEL_RATE = 0.25
CAPITAL = re.compile(r"(?<![\w.])[A-Z]\b")
PREFIXES = {
    "number": "x",
    "int": "k",
    "depth": "depth",
    "vector": "v",
    "matrix": "m",
    "numbers": "xs",
    "vectors": "vs",
    "pair": "pair",
    "table": "table",
    "box": "box",
    "tree": "tree",
    "private": "t",
}
COMMON_KINDS = [*["number"] * 5, *["vector"] * 4, "int", "numbers", "vectors", "pair", "table", "box"]
WRITES = [
    *[f"{place} {operator} {{number}}" for place in PLACES["number"] for operator in ("=", "+=")],
    *[f"{place} {operator} {{vector}}" for place in PLACES["vector"] for operator in ("=", "-=")],
    "{$vector}[{index}] *= math.cos({number})",
    "{$vector}[:] = {vector}",
    "{$vector}[1:] = {vector}[:-1]",
    "{$vector}[:-1] += {vector}[1:]",
    "{$vector}[::2] = {number}",
    "{$vector}[:2] *= np.cos({vector}[-2:])",
    "{$vector}[:{int}] -= {number}",
    "{$vectors}[-1][:] = {vector}",
    "{$matrix}[{index}] = {vector}",
    "{$matrix}[:, {index}] += {vector}",
    "{$matrix}[1:, :] = {matrix}[:-1, :]",
]
ERRORS = [
    "assert {condition}",
    "{$vector}[0] = 1.0 / ({int} - 1)",
    "{$vector}[1] = math.sqrt({number} + 0.77)",
    "{$vector}[:2] = {vector}[:{int}]",
    "{$vector}[{int} + 2] = {number}",
    "{$numbers}[{int}] = {number}",
]


HANDLED = ["Exception", "Exception", "IndexError", "ValueError", "(ArithmeticError, AssertionError)"]
ITERATORS = ["reversed({$vector}[:3])", "iter({$vector}[1:3])", "{$vector}[:2]", "(0.5 * v for v in {$vector}[:3])"]
COMPLEX_TERMS = ["np.exp(1j * {number})", "1 / (2 + 1j * {number})", "np.fft.fft(np.sin({$vector}))[1] / 4"]
MANAGERS = ["shifted({$vector})", "Forgiving({$vector})", "contextlib.suppress(ValueError, IndexError)"]
KEYS = ["{int}", "{int}", "({int}, {$int} % 2)", "('low' if {condition} else 'high')"]


def indented(lines):
    return [f"    {line}" for line in lines]


def declare(scope, kind):
    name = PREFIXES[kind] + str(scope.random.randrange(100))
    if name in scope.kinds or name in scope.assigned:
        return declare(scope, kind)
    scope.kinds[name] = "int" if kind == "depth" else kind
    scope.assigned.add(name)
    return name


def declare_read_only(scope, kind):
    name = declare(scope, kind)
    scope.read_only |= {name}
    return name


def variable_to_assign(scope, kind=None):
    """None if there is no such variable."""
    names = [name for name in (scope.names(kind) if kind else scope.kinds) if name not in scope.read_only]
    if not names:
        return None
    name = scope.random.choice(names)
    scope.assigned.add(name)
    return name


def block(scope, size):
    """About `size` simple statements, some of them nested."""
    lines = []
    while size > 0:
        if scope.has_idioms and size >= 2 and scope.chance(0.45):
            share = scope.random.randint(2, min(size, 5))
            idioms = [try_statement, try_statement, generator_loop, chosen_loop, tally, rotation]
            idioms += [with_statement] * (not scope.in_generator)
            lines += scope.random.choice(idioms)(scope, share - 1)
        elif scope.chance(KERNEL_RATE):
            share = 2
            lines += kernel(scope, scope.random.choice(FAMILIES))
        elif size >= 2 and scope.chance(0.4):
            share = scope.random.randint(2, min(size, 6))
            compound = scope.random.choice([branch, branch, for_loop, for_loop, while_loop, closure])
            lines += compound(scope, share - 1)
        else:
            share = 1
            lines += simple_statement(scope)
        size -= share
    return lines


def kernel(scope, templates):
    """One of a family of `kernels`."""
    template = scope.random.choice(templates)
    letters = dict.fromkeys(CAPITAL.findall("\n".join(template)))
    names = {letter: variable_to_assign(scope, "vector") for letter in "UV"}
    lines = []
    if "M" in letters:
        if not scope.names("matrix"):
            lines.append(f"{declare(scope, 'matrix')} = np.sin(np.outer({names['U']}, {names['V']}) + 0.5)")
        names["M"] = variable_to_assign(scope, "matrix")
    names |= {letter: declare_read_only(scope, "private") for letter in letters if letter not in "UVMX"}
    for line in template:
        indent = line.removesuffix(line.lstrip())
        if line.strip() != "...":
            lines.append(fill(scope, [line], 0))
        elif scope.chance(0.4):
            lines += [indent + each for each in simple_statement(scope.inner(in_loop=scope.in_loop or bool(indent)))]
    if "X" in letters:
        names["X"] = declare(scope, "number")
    return [CAPITAL.sub(lambda letter: names[letter[0]], line) for line in lines]


def simple_statement(scope):
    if scope.chance(2 * ERROR_RATE):
        return error(scope)
    makers = [definition, definition, assignment, update, update, write, write, write, swap, resize, call_statement]
    return scope.random.choice(makers + [jump] * (3 if scope.in_loop else 1))(scope) or simple_statement(scope)


def definition(scope):
    kind = scope.random.choice(COMMON_KINDS)
    if kind == "pair" and scope.chance(0.5):
        value = expression(scope, kind)
        return [f"{declare(scope, 'number')}, {declare(scope, 'vector')} = {value}"]
    value = expression(scope, "digit" if kind == "number" and scope.chance(0.3) else kind, scope.random.randint(0, 2))
    return [f"{declare(scope, kind)} = {value}"]


def assignment(scope):
    name = variable_to_assign(scope)
    return name and [f"{name} = {expression(scope, scope.kinds[name], scope.random.randint(0, 2))}"]


def update(scope):
    kind = scope.random.choice(["number", "number", "vector"])
    name = variable_to_assign(scope, kind)
    return name and [fill(scope, [f"{name} += {{{kind}}}", f"{name} -= {{number}}", f"{name} *= {{constant}}"], 2)]


def write(scope):
    return [fill(scope, WRITES, 1)]


def swap(scope):
    kind = scope.random.choice(["number", "vector"])
    places = [each for each in PLACES[kind] if usable(scope, each)]
    first, second = (
        fill(scope, places, 0) if places and scope.chance(0.4) else variable_to_assign(scope, kind) for _ in range(2)
    )
    return first and second and first != second and [f"{first}, {second} = {second}, {first}"]


def resize(scope):
    names = scope.names("numbers") + scope.names("vectors")
    if not names:
        return None
    name = scope.random.choice(names)
    item_kind = scope.kinds[name].removesuffix("s")
    if scope.chance(0.65):
        # The bound also ends a loop over the list that it grows.
        return [f"if len({name}) < {LONGEST_LIST}:", f"    {name}.append({expression(scope, item_kind)})"]
    target = variable_to_assign(scope, item_kind)
    return target and [f"if len({name}) > 1:", f"    {target} = {name}.pop({scope.random.choice(['', '', '0'])})"]


def call_statement(scope, callee=None):
    callees = [each for each in ([callee] if callee else scope.callees) if can_call(scope, each)]
    if not callees:
        return None
    callee = scope.random.choice(callees)
    text = call(scope, callee)
    return [text if scope.chance(0.2) else f"{declare(scope, callee.result)} = {text}"]


def jump(scope):
    line = scope.random.choice(["break", "continue"]) if scope.in_loop and scope.chance(0.8) else returning(scope)
    return [f"if {expression(scope, 'condition', 1)}:", f"    {line}"]


def error(scope):
    if scope.chance(0.25):
        return [f"if {expression(scope, 'condition', 1)}:", "    raise ValueError('asked for')"]
    if scope.chance(0.2):
        condition, value = expression(scope, "condition", 0), expression(scope, "number", 1)
        return [f"if {condition}:", f"    {declare(scope, 'number')} = {value}"]
    return [fill(scope, ERRORS, 0)]


def returning(scope, summarise=False):
    """With `summarise` the result depends on most variables, so that a wrong one shows."""
    if scope.in_generator:
        return "return"
    values = [summary(scope) if kind == "loss" and summarise else result_value(scope, kind) for kind in scope.result]
    if summarise and scope.result == ("number",):
        values = [summary(scope, limit=3)]
    return f"return {', '.join(values)}"


def result_value(scope, kind):
    return f"0.5 * {expression(scope, 'number')}" if kind == "loss" else expression(scope, kind, 1)


def summary(scope, limit=7):
    terms = {
        "number": "@",
        "vector": "np.sum(np.sin(@[1:])) * @[0]",
        "matrix": "np.sum(np.sin(@[1:]))",
        "numbers": "sum(@) * math.cos(@[-1])",
        "vectors": "np.sum(@[0] * np.cos(@[-1]))",
        "pair": "@[0] * @[1][1]",
        "table": "@['scale'] * @['row'][-1]",
        "box": "@.value * np.sum(@.data)",
        "tree": "@.value",
    }
    names = [name for name, kind in scope.kinds.items() if kind in terms]
    return " + ".join(
        f"{expression(scope, 'constant')} * {terms[scope.kinds[name]].replace('@', name)}" for name in names[-limit:]
    )


def branch(scope, size):
    lines = [f"if {expression(scope, 'condition', 1)}:", *indented(block(scope.inner(), (size + 1) // 2))]
    if size > 2 and scope.chance(0.3):
        lines += [f"elif {expression(scope, 'condition', 1)}:", *indented(block(scope.inner(), 1))]
    if size > 1:
        lines += ["else:", *indented(block(scope.inner(), size // 2))]
    return lines


def for_loop(scope, size):
    body = scope.inner(in_loop=True)
    sources = {
        "range({int} % 5)": ["int"],
        "range({$int} % 4 + 1)": ["int"],
        "range(len({$vector}))": ["int"],
        "range({int} % 5, -1, -2)": ["int"],
        "range(2)": ["int"],
        "{$vector}": ["number"],
        "{$matrix}": ["vector"],
        "{$numbers}": ["number"],
        "{$vectors}": ["vector"],
        "enumerate({$vector})": ["int", "number"],
        "zip({$vector}, {$numbers})": ["number", "number"],
    }
    source = scope.random.choice([each for each in sources if usable(scope, each)])
    header = f"for {', '.join(declare(body, kind) for kind in sources[source])} in {fill(scope, [source], 0)}:"
    return [header, *indented(block(body, size)), *loop_else(scope)]


def while_loop(scope, size):
    condition = f" and {expression(scope, 'condition', 1)}" if scope.chance(0.6) else ""
    limit = fill(scope, ["3", "4", "{$int} % 4 + 1"], 0)
    counter = declare_read_only(scope, "int")
    if scope.chance(0.25):
        header = ["while True:", f"    if {counter} >= {limit}:", "        break"]
    else:
        header = [f"while {counter} < {limit}{condition}:"]
    body = [f"{counter} += 1", *block(scope.inner(in_loop=True), size)]
    return [f"{counter} = 0", *header, *indented(body), *loop_else(scope)]


def loop_else(scope):
    return ["else:", *indented(block(scope.inner(), 1))] if scope.chance(0.2) else []


def closure(scope, size):
    result = scope.random.choice(["number", "number", "vector"])
    body = scope.inner(in_loop=False, result=(result,), assigned=set(), in_generator=False)
    kind = scope.random.choice(["number", "vector"])
    parameter = declare(body, kind)
    lines = [*block(body, size), returning(body)]
    if captured := sorted(body.assigned & scope.kinds.keys()):
        lines.insert(0, f"nonlocal {', '.join(captured)}")
    callee = Callee(f"inner{scope.random.randrange(10**4)}", (kind,), result)
    scope.callees.append(callee)
    return [f"def {callee.name}({parameter}):", *indented(lines), *call_statement(scope, callee)]


def risky(scope, size):
    """A block that is likely to raise, perhaps in the middle of a loop."""
    inner = scope.inner()
    lines = [*block(inner, size // 2), *error(inner)]
    if scope.chance(0.3):
        lines += [fill(inner, ["for _ in range({int} % 3):"], 0), *indented([*write(inner), *error(inner.inner())])]
    return [*lines, *block(inner, (size + 1) // 2)]


def try_statement(scope, size):
    lines = ["try:", *indented(risky(scope, size))]
    has_finally = not scope.in_generator and scope.chance(0.3)
    for classes in scope.random.sample(HANDLED, scope.random.randint(not has_finally, 2)):
        lines += [f"except {classes}:", *indented(block(scope.inner(), 1)), *["    raise"] * scope.chance(0.1)]
    if "except" in " ".join(line for line in lines if line[0] != " ") and scope.chance(0.3):
        lines += ["else:", *indented(block(scope.inner(), 1))]
    return lines + ["finally:", *indented(write(scope))] * has_finally


def with_statement(scope, size):
    return [f"with {fill(scope, MANAGERS, 0)}:", *indented(risky(scope, size))]


def generator_loop(scope, size):
    body = scope.inner(in_loop=False, assigned=set(), in_generator=True)
    name, header = f"source{scope.random.randrange(10**4)}", fill(body, ["for _ in range({int} % 4):"], 0)
    step = body.inner(in_loop=True)
    lines = [header, *indented([*block(step, size // 2), f"yield {expression(step, 'number', 1)}"])]
    lines.append(fill(body, ["yield {number}", "yield from {$vector}[:2]", "pass"], 0))
    if captured := sorted(body.assigned & scope.kinds.keys()):
        lines.insert(0, f"nonlocal {', '.join(captured)}")
        scope.assigned.update(captured)
    consumer = scope.inner(in_loop=True)
    loop = f"for {declare(consumer, 'number')} in {name}():"
    return [f"def {name}():", *indented(lines), loop, *indented(block(consumer, (size + 1) // 2)), *loop_else(scope)]


def chosen_loop(scope, size):
    name, first, second = declare_read_only(scope, "private"), fill(scope, ITERATORS, 0), fill(scope, ITERATORS, 0)
    choice, body = f"{name} = {first} if {fill(scope, ['{number} > 0'], 0)} else {second}", scope.inner(in_loop=True)
    return [choice, f"for {declare(body, 'number')} in {name}:", *indented(block(body, size))]


def rotation(scope, size):
    """A complex number that a loop carries, and a round trip through the spectrum."""
    name, start = declare_read_only(scope, "private"), fill(scope, ["0.5", "complex({number}, 0.5)"], 0)
    header, step = fill(scope, ["for _ in range({int} % 4):"], 0), scope.inner(in_loop=True)
    lines = [f"{name} = {name} * 0.5j + {fill(step, COMPLEX_TERMS, 0)}", *block(step, size - 1)]
    vector, total = fill(scope, ["{$vector}"], 0), f"math.sin({name}.real - 2 * {name}.imag)"
    filtered = f"{vector}[:] = np.fft.irfft(np.fft.rfft({vector}) * np.exp(1j * {name}.imag), len({vector}))"
    return [f"{name} = {start}", header, *indented(lines), filtered, f"{declare(scope, 'number')} = {total}"]


def tally(scope, size):
    name, key = declare_read_only(scope, "private"), scope.random.choice(KEYS)
    header, step = fill(scope, ["for _ in range({int} % 5):"], 0), scope.inner(in_loop=True)
    lines = [f"{name}[{fill(step, [key], 0)}] += {expression(step, 'number', 1)}", *block(step, size - 1)]
    lines += [f"{name}.pop({fill(step, [key], 0)}, None)"] * scope.chance(0.4)
    total = f"sum(math.sin(n + v) for n, v in enumerate({name}.values()))"
    return [f"{name} = defaultdict(float)", header, *indented(lines), f"{declare(scope, 'number')} = {total}"]
