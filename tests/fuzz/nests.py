"""Writes programs of loop nests over arrays that are long enough for lanes, versions, threads and the tape.

The module is like `generator`'s. `CHECK` says what `transformed` does with it, and `THREADED` that it is compiled as if
any work were worth the threads. In a template, `<name>` is one of `HOLES`, drawn each time; `<Name>` is drawn once.
"""

import random
import re
import textwrap

import numpy as np

from tests.fuzz.generator import PRELUDE

CHECKS = {"value": 3, "gradient": 8, "second": 2, "columns": 2, "rows": 2, "hessian": 1, "repeated": 2}
HOLES = {
    "v": ["a", "a", "b", "b", "x"],
    "w": ["a", "a", "b"],
    "c": ["0.3", "0.5", "-0.4", "0.7", "t", "t"],
    "size": ["n", "n", "len(a)", "len(a)", "len(b)", "5"],
    "all": ["range(<size>)"] * 5 + ["range(<size> - 1, -1, -1)", "range(0, <size>, 2)", "range(k, <size>)"],
    "inside": ["range(1, <size> - 1)"] * 3 + ["range(<size> - 2, 0, -1)", "range(2, <size> - 1)"],
    "steps": ["range(3)", "range(k + 1)", "range(9)", "range(n)", "lantern.checkpointed(range(k + 3))"],
    "part": ["range(<size>)", "range(<size>)", "range(i)", "range(i + 1, <size>)", "range(k + 3)", "range(5)"],
    "i": ["i"] * 12 + ["i - 1", "i - k", "-i", "-1 - i", "n - 1 - i", "i // 2", "(i + k) % n", "k", "0", "i + k - 2"],
    "near": ["i", "i - 1", "i + 1"],
    "j": ["j"] * 6 + ["i", "j - 1", "i - j", "(i + j) % n", "j - k", "k"],
    "fixed": ["0", "k", "-1", "2", "n - 1"],
    "f": ["", "", "", "", "np.sin", "math.cos", "np.tanh", "abs"],
    "power": ["2", "3", "4", "5", "7", "0", "1", "-1", "-2", "-3", "3.0"],
    "of_i": [
        "<c> * <f>(<v>[<i>])",
        "<c> * <v>[<i>] + 0.3 * <v>[<i>]",
        "0.5 * <v>[<i>] * x[<i>]",
        "0.1 * (1.1 + 0.2 * x[<i>]) ** <power>",
        "(<v>[<i>] if x[i] > 0.1 else <c>)",
        "max(<v>[<i>], 0.05) * <c>",
        "<c> * <v>[<i>] + 0.01 * i",
        "(-1) ** i * <v>[<i>] * 0.5",
    ],
    "of_j": ["0.1 * <v>[<j>] * x[<i>]", "0.1 * <f>(<v>[<j>] - x[i])", "0.05 * m[i, <j>] * <v>[j]", "0.02 * m[j, i]"],
    "set": ["=", "=", "+=", "-="],
    "simple": [
        "<w>[<i>] <set> <of_i>",
        "<w>[i] <set> <of_i>",
        "<w>[<fixed>] += 0.1 * <of_i>",
        "s += 0.1 * <of_i>",
        "s = 0.5 * s + <of_i>",
        "a[i], b[<i>] = b[<i>], a[i]",
        "if x[<i>] > 0.2: <w>[<i>] <set> <of_i>",
        "if x[i] < -0.3: continue",
        "m[<fixed>, i] += <of_i>",
        "u = <w>[<i>]; <w>[<i>] = <of_i>; s += 0.1 * u * <v>[<i>]",
    ],
    "inner": ["<w>[i] += <of_j>", "<w>[<j>] += <of_j>", "s += 0.1 * <of_j>", "m[i, j] <set> <of_j>", "b[k] -= <of_j>"],
    "whole": [
        "a = 0.5 * a + <c> * b",
        "b = np.sin(a * y)",
        "a[:] = 0.5 * b",
        "a, b = b, a",
        "b = a",
        "b = a[::-1]",
        "a = a.copy()",
        "<aliasing>",
        "<aliasing>",
        "a[1:] += 0.2 * b[:-1]",
        "b = np.zeros(len(a)); b[1:-1] = 0.4 * (a[2:] - a[:-2])",
        "b = np.zeros(len(a)); b[1:] += 0.5 * a[:-1] * x[1:]",
        "a = np.concatenate((a[1:], b[:1] * <c>))",
        "b = np.concatenate(([s * 0.1], np.sin(a[:-1])))",
        "s += 0.1 * np.sum(a * b)",
        "a = 0.1 * (m @ np.tanh(b))",
        "a = a * 0.5 if s > 0.3 else b + 0.1",
        "b = 0.1 * (1.1 + 0.2 * np.sin(a)) ** <power>",
    ],
    "aliasing": [
        "b = a if k == 1 else b",
        "b = a[::-1] if k == 1 else a if k else b",
        "wide = np.concatenate((a, [t, s])); a, b = wide[k : k + len(a)], wide[1 : 1 + len(a)]",
    ],
    "step": ["1", "1", "2", "3", "k + 1"],
    "pivot": ["i", "i", "(i if m[i, 0] > 0.01 else 0)", "int(m[i, i]) % n", "i + np.argmax(np.abs(m[i:, i]))"],
    "tiny": [
        "z = z + 0.1 * np.array([z[1], -z[0] * z[2], <v>[<i>]])",
        "z = z / np.sqrt(1.0 + np.sum(z * z))",
        "z[i % 3] += 0.2 * <of_i>",
        "if z[0] > 0.2: z = z[::-1] * <c>",
        "if x[i] > 0.8: break",
        "z = np.where(z > 0.1, z * <c>, z + 0.2)",
        "z = 0.5 * z + 0.2 * <v>[i : i + 3]",
        "q = z; z = z * 0.9; q[0] = 0.3; s += q[1] * 0.1",
        "z *= 0.9",
    ],
    "seen": ["own.copy()", "u * own", "own[::-1] + 0.0", "own if t > 0.5 else u"],
    "touch": ["pass", "pass", "own[depth] *= 0.5", "for i in range(len(u)): u = 0.9 * u + 0.01 * own * u"],
    "deeper": [
        "visit(u, depth - 1)",
        "visit(np.sin(u * own), depth - 1)",
        "visit(u, depth - 1) * visit(own * t, depth - 2)",
    ],
    "kept": ["own", "own.copy()", "own[:i] * 1.0", "own[i:]", "own[: k + 2].copy()"],
    "handed": ["fresh", "fresh", "fresh if u[1] > 0 else u", "fresh + 0.5 * u"],
    "touch_u": ["pass", "pass", "fresh[0] = t", "u[-1] += 0.1 * s"],
    "pure": ["t", "settling(x[i])", "branching(x[i], t, k + 1)"],
    "recursion": [
        "branching(<v>[<fixed>], t, k + 2)",
        "halving(<v>, t)",
        "shrinking(<v>[: k + 3], t)",
        "filling(<w>, 0, len(a), t)",
        "settling(<v>[<fixed>])",
        "lantern.checkpoint(halving)(<v>, t)",
    ],
}
TEMPLATES = """
for i in <all>:
    <simple>

for i in <all>:
    <simple>
    <simple>
    <simple>

for i in <all>:
    for j in <part>:
        <inner>

for i in <all>:
    <simple>
    for j in <part>:
        <inner>
        <inner>

for i in <all>:
    u = <c>
    for j in <part>:
        u += <of_j>
    <w>[i] <set> np.sin(u)
    s += 0.1 * u

flat = m.ravel() * 0.1
for i in <all>:
    for j in <part>:
        flat[i * n + <j>] <set> <of_j> + 0.3 * flat[j * <size> + i - k]
s += np.sum(np.sin(flat))

for _ in <steps>:
    for i in <inside>:
        <W>[i] <set> 0.2 * <V>[<near>] + <c> * 0.3 * <V>[<near>] * x[<near>] - 0.1 * <v>[<near>]
    <whole>

<aliasing>
for _ in <steps>:
    for i in <inside>:
        b[i] <set> 0.2 * (a[i - 1] + a[i + 1]) + <c> * 0.3 * a[<near>] * x[<near>]
    a, b = b, a

for _ in <steps>:
    <whole>
    <whole>

<whole>
<whole>

p = <fixed>
for i in range(<size> // 3):
    for j in range(<step>):
        <w>[p] <set> <of_j>
        p -= 1
    s += 0.1 * <v>[p] * p

p, first, packed = 0, True, np.zeros(n * (n + 1) // 2)
for i in range(<size>):
    for j in range(i + 1):
        packed[p] = <of_j> + (0.1 if first else packed[p - 1] * 0.5)
        p += 1
        first = False
s += np.sum(np.sin(packed)) + 0.01 * p

p = 0
for i in <all>:
    if x[i] > -0.2:
        <w>[p] = <of_i>
        p += 1
s += 0.1 * p

i = k
while i < <size>:
    <w>[<i>] <set> <of_i>
    i += <step>
s += 0.01 * i

i = <size> - 1
while i >= k:
    s = 0.7 * s + <of_i>
    if <v>[i] > 0.85: break
    i -= <step>
s += 0.01 * i

for i in <all>:
    j, u = 0, <v>[i]
    while j <= i:
        u = 0.6 * u + <of_j>
        j += <step>
        if u > 0.25: break
    <w>[i] = u + 0.01 * j

for i in <all>:
    j = i
    while j > 0:
        <inner>
        j -= 2

for i in range(<size> - 1):
    m[i + 1 :, i] /= m[i, i]
    m[i + 1 :, i + 1 :] -= np.outer(m[i + 1 :, i], m[i, i + 1 :])

for i in range(<size>):
    r = <Pivot>
    m[i, i] = np.sqrt(1.0 + abs(m[i, i] - 0.1 * m[r, :i] @ m[i, :i]))
    m[i + 1 :, i] = (m[i + 1 :, i] - m[i + 1 :, :i] @ m[r, :i] * 0.1) / m[i, i]
    if x[i] > 0.5: m[i, 0] *= <c>
    s += 0.1 * m[r, 0] * m[i, i]

i = 0
while i < <size> and x[i] < 0.9:
    m[i] = 0.5 * m[i] + 0.1 * np.sin(m[: i + 1].T @ <v>[: i + 1])
    for j in range(i):
        m[i, j] -= 0.1 * m[j, :j] @ m[i, :j]
    i += 1

for i in <all>:
    best = 1e3
    for j in range(<size>):
        u = 0.01 * j
        for r in range(<Size>):
            u += 0.1 * (m[j, r] - <V>[r] * x[i]) ** 2
        if u < best: best = u
    s += 0.1 * np.sin(best)

z = np.array([t, s, 0.3])
for i in <inside>:
    <tiny>
    <tiny>
    <tiny>
s += z[0] + z[1] * z[2]

s += <recursion>
<whole>

for i in range(k + 7):
    s = 0.5 * s + np.sin(<recursion>)
    <w>[<fixed>] *= 0.9

own = np.zeros(len(x))
own[:] = <v>
def visit(u, depth):
    if depth <= 0:
        return <seen>
    <touch>
    return <deeper>
b = visit(<v> * 1.0, k)
own[<fixed>] = <c>
s += 0.1 * own[k]

own, kept = np.zeros(len(x)), []
own[1:] = <c> * x[1:]
for i in <all>:
    own[<i>] += <of_i>
    if x[i] > 0.3: kept.append(<kept>)
own[k:] *= 0.5
for item in kept:
    s += 0.1 * np.sum(item * item)
s += own[<fixed>]

u = np.zeros(len(x))
u[k:] = <c> * x[k:]
for _ in <steps>:
    fresh = np.zeros(len(u))
    for i in <inside>:
        fresh[i] = 0.3 * u[<near>] + 0.2 * <f>(u[<near>]) * <v>[i]
    u = <handed>
    <touch_u>
s += 0.1 * np.sum(u * u)

where = np.argsort(x)
for i in <all>:
    <w>[where[<i>]] <set> <of_i> + 0.1 * <v>[where[:2].sum() % 5]

out = np.zeros(len(x))
for i in lantern.prange(len(x)):
    u = <c>
    for j in <part>:
        u += <of_j>
    out[i] = u * <pure>
b = np.sin(out)

try:
    for i in <all>:
        <simple>
        <w>[<fixed>] += 0.1 * <v>[i + k]
except IndexError:
    s += 0.5
""".strip().split("\n\n")
HELPERS = """
def branching(u, t, depth):
    if depth <= 0 or u > 0.9:
        return u * t
    return 0.5 * branching(np.sin(u + t), t, depth - 1) * branching(u * <c>, t, depth - <step>) + 0.1 * u

def halving(v, t):
    if len(v) <= 1:
        return np.sum(v) * t
    return np.sin(halving(v[: len(v) // 2], t)) + 0.5 * halving(v[len(v) // 2 :] * <c>, t) * v[0]

def shrinking(v, t):
    if len(v) <= 1:
        return np.sum(v)
    total = 0.0
    for i in range(min(len(v), 2)):
        total += v[i] * shrinking(np.concatenate((v[:i], v[i + 1 :])), t) * <c>
    return total

def filling(v, low, high, t):
    if high - low <= 1:
        v[low] = np.sin(v[low] * t + v[low - 1])
        return v[low]
    return 0.5 * filling(v, low, (low + high) // 2, t) * v[low] + 0.3 * filling(v, (low + high) // 2, high, t)

def settling(u):
    u = 2.0 + np.sin(u)
    while u > 0.3:
        u = 0.6 * u + 0.01 * np.sin(u)
    return u
""".strip().split("\n\n")
OPENINGS = ["a, b = x * 0.9, y + 0.1 * x"] * 3 + [
    "a, b = np.sin(x), np.zeros(len(x))",
    "a, b = y, x.copy()",
    "a, b = x, y",
]
MATRIX = "m = 0.2 * np.outer(x, np.cos(x)) + 3.0 * np.eye(len(x))"


def generate_nests(seed):
    rng = random.Random(seed)
    (check,) = rng.choices(list(CHECKS), list(CHECKS.values()))
    count = rng.choice([1, 2, 2, 3] if check in ("value", "gradient") else [1, 1, 2])
    body = "\n".join(filled(rng, template) for template in rng.choices(TEMPLATES, k=count))
    lines = [rng.choice(OPENINGS), "s = 0.2 * t", body]
    if re.search(r"\bm\b", body):
        lines = [MATRIX, *lines, "s += 0.1 * np.sum(np.sin(m))"]
    lines.append("return float(s + np.sum(np.sin(a)) + 0.5 * np.sum(b * b)), a + 0.0")
    program = "def program(x, y, t, n, k):\n" + textwrap.indent("\n".join(lines), "    ")
    helpers = [filled(rng, helper) for helper in HELPERS if re.match(r"def (\w+)", helper)[1] in body]
    settings = f"CHECK, THREADED = {check!r}, {rng.random() < 0.5}"
    imports = f"{PRELUDE}\nimport lantern\nfrom tests.fuzz.nests import vector"
    return "\n\n".join([imports, *helpers, program, settings, f"CALLS = [{', '.join(calls(rng))}]\n"])


def filled(rng, template):
    drawn = {}

    def draw(match):
        text = filled(rng, rng.choice(HOLES[match[1].lower()]))
        return text if match[1].islower() else drawn.setdefault(match[1], text)

    return re.sub(r"<(\w+)>", draw, template)


def calls(rng):
    """The first length is compiled as a constant. Some programs meet no other, since each version takes its time."""
    first, second = rng.sample([5, 6, 8, 9, 12, 17, 23, 33, 40], 2)
    sizes = [(first, first, first), (first, first, first + rng.choice([-2, -1, 0, 1]))]
    if rng.random() < 0.6:
        sizes += [(second, second + 1, second), (second, second, second), (second, 1, second), (1, 1, 1), (0, 0, 0)]
        sizes += [(2, 2, 2), (7, 7, rng.choice([0, 1, 8]))]
    for x, y, n in sizes:
        t, k = round(rng.uniform(0.2, 0.8), 3), rng.choice([0, 1, 2, 2])
        yield f"(vector({x}, {rng.randrange(99)}), vector({y}, {rng.randrange(99, 199)}), {t}, {n}, {k})"


def vector(length, seed):
    return np.random.default_rng(seed).uniform(-1, 1, length)
