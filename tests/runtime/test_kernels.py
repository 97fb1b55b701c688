"""The C++ math headers and matrix products, called through ctypes and compared with NumPy and SciPy."""

import ctypes
import itertools
import mmap
import operator
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from lantern.compiler.codegen.cpp.toolchain import BLAS_LIBRARY

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
GENERATED_CODE_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv", "-fopenmp-simd"]
FLOATS = ["float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
pytestmark = pytest.mark.optimised


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def build(tmp_path_factory, *arguments):
    path = tmp_path_factory.mktemp("kernels") / "library.so"
    compiler, *options = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++17", "-O3", "-Wall", "-Wextra", "-shared", "-fPIC", f"-I{CSRC}/include", f"-I{CSRC}/runtime"]
    subprocess.run([compiler, *flags, *options, *arguments, "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def scalar(tmp_path_factory):
    return ctypes.CDLL(build(tmp_path_factory, *GENERATED_CODE_FLAGS, "-march=native", HERE / "kernels_shim.cpp"))


@pytest.fixture(scope="module", params=["native", "baseline"])
def lanes(request, tmp_path_factory):
    """The x86 baseline has no FMA, so it rounds differently."""
    if request.param == "native":
        return request.getfixturevalue("scalar")
    return ctypes.CDLL(build(tmp_path_factory, *GENERATED_CODE_FLAGS, "-DLANES_ONLY", HERE / "kernels_shim.cpp"))


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


def apply(library, name, *operands, result=None):
    out = np.empty(operands[0].size, result or operands[0].dtype)
    function = library[f"{name}_{operands[0].dtype}"]
    function(ctypes.c_long(out.size), address(out), address(operands[0]), address(operands[-1]))
    return out


def edge_values(dtype):
    if dtype in FLOATS:
        info = np.finfo(dtype)
        limits = [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.eps, info.max, np.inf, np.nan]
        values = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 100, 1e4, 1e20, *limits], dtype)
        return np.concatenate([values, -values])
    info = np.iinfo(dtype)
    values = [*range(-4, 10), -64, 15, 16, 31, 32, 62, 63, 64, 65, 2**31, 2**32, -(2**21), 3037000499, 3037000500]
    values += [info.min, info.min + 1, info.max - 1, info.max]
    return np.array([value for value in values if info.min <= value <= info.max], dtype)


def edge_pairs(dtype):
    return [axis.ravel() for axis in np.meshgrid(edge_values(dtype), edge_values(dtype))]


def assert_identical(actual, expected):
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def assert_within_ulps(actual, exact, ulps):
    rounded = exact.astype(actual.dtype)
    special_value = ~np.isfinite(rounded) | (exact == 0)
    assert_identical(actual[special_value], rounded[special_value])
    errors = np.abs(actual - exact) / np.abs(np.spacing(rounded))
    assert errors[~special_value].max() <= ulps


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_exact_functions(scalar, dtype):
    x = edge_values(dtype)
    for name in ["absolute", "sign"]:
        assert_identical(apply(scalar, name, x), getattr(np, name)(x))
    for name in ["floor", "ceil", "trunc", "rint"]:
        assert_identical(apply(scalar, name, x), getattr(np, name)(x) if dtype in FLOATS else x)
    a, b = edge_pairs(dtype)
    particular = ["copysign", "nextafter"] if dtype in FLOATS else ["left_shift", "right_shift"]
    for name in ["floor_divide", "remainder", "fmod", *particular]:
        assert_identical(apply(scalar, name, a, b), getattr(np, name)(a, b))


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool"])
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes(scalar, name, dtype):
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool) if dtype == "bool" else edge_pairs(dtype)
    assert_array_equal(apply(scalar, name, a, b), getattr(np, name)(a, b))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_power_wraps(scalar, dtype):
    a, b = edge_pairs(dtype)
    assert_array_equal(apply(scalar, "power", a, b), np.power(a, np.maximum(b, 0)) * (b >= 0))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "power"])
def test_overflow_checks(scalar, name):
    exact = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}.get(
        name, lambda base, exponent: base ** min(exponent, 64) if exponent >= 0 else 0
    )
    a, b = edge_pairs("int64")
    expected = [not -(2**63) <= exact(int(x), int(y)) < 2**63 for x, y in zip(a, b, strict=True)]
    assert_array_equal(apply(scalar, f"{name}_overflows", a, b, result=bool), expected)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", INTEGERS)
def test_truncate(scalar, source, target):
    info = np.iinfo(target)
    x = np.append(edge_values(source), np.array([info.min, info.max, info.max * 0.75, info.max * 0.999], source))
    for value, actual in zip(x, apply(scalar, f"truncate_{target}", x, result=target), strict=True):
        if np.isfinite(value) and min(info.min, -128) <= int(value) <= info.max:
            assert int(actual) == (int(value) if info.min else int(value) % 2**info.bits)


LIBM = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh"
LIBM += " arcsinh arccosh arctanh arctan2 hypot power"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", LIBM.split())
def test_libm_functions(scalar, name, dtype):
    ufunc = getattr(np, name)
    operands = edge_pairs(dtype)[: ufunc.nin]
    assert_within_ulps(apply(scalar, name, *operands), ufunc(*(x.astype(np.longdouble) for x in operands)), 4)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["erf", "erfc", "gamma", "lgamma"])
def test_special_functions(scalar, name, dtype):
    x = np.array([-4.3, -0.5, 0, 0.25, 1, 3.5, 8, np.inf, np.nan], dtype)
    expected = getattr(special, name.replace("lgamma", "gammaln"))(x.astype(float))
    assert_allclose(apply(scalar, name, x), expected, rtol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 6, 11, 40])
def test_polygamma(scalar, n):
    rng = np.random.default_rng(n)
    # SciPy's own sum cancels near negative half-integers when n is even, so the negative points avoid them.
    negative = rng.choice([-1, 1], 200) * rng.uniform(0.001, 0.4, 200) - rng.integers(1, 30, 200)
    x = np.concatenate([10 ** rng.uniform(-5, 5, 1000), negative, [0, -1, -7, -1e-6, np.inf, np.nan]])
    actual = apply(scalar, "polygamma", np.full_like(x, n), x)
    assert_allclose(actual, special.polygamma(n, x), rtol=1e-13, atol=1e-14 if n == 0 else 0)


def test_single_precision_polygamma(scalar):
    n, x = np.array([[0, 1, 4], [0.75, 3, -2.25]], "float32")
    assert_allclose(apply(scalar, "polygamma", n, x), special.polygamma(n.astype(int), x.astype(float)), rtol=2e-7)


@pytest.mark.parametrize("dtype", FLOATS)
def test_polygamma_ends_on_any_input(scalar, dtype):
    n, x = edge_pairs(dtype)
    assert np.isnan(apply(scalar, "polygamma", n, x)[np.isnan(n) | np.isnan(x) | (n < 0)]).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["chain", "lanes_chain"])
def test_chain_lets_zero_win(scalar, name, dtype):
    a, b = edge_pairs(dtype)
    assert_array_equal(apply(scalar, name, a, b), np.where((a == 0) | (b == 0), 0, a * b))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "ulps"), [("exp", 1.5), ("expm1", 3), ("log", 2), ("log1p", 2), ("tanh", 3)])
def test_lanes_accuracy(lanes, name, ulps, dtype):
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    every_exponent = np.frombuffer(rng.bytes(400_000), dtype)
    ranges = [rng.uniform(-limit, limit, 50_000) for limit in (2, 25, 1.2 * np.log(info.max))]
    thresholds = np.log(np.array([info.max, info.tiny, info.smallest_subnormal, np.e], dtype))
    neighbours = [value + np.arange(-50, 50) * np.spacing(value) for value in thresholds]
    x = np.concatenate([edge_values(dtype), every_exponent, *ranges, *neighbours], dtype=dtype)
    assert_within_ulps(apply(lanes, f"lanes_{name}", x), getattr(np, name)(x.astype(np.longdouble)), ulps)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_lanes_sine_is_within_one_ulp_of_any_argument(lanes, name, dtype):
    every_exponent = np.frombuffer(np.random.default_rng(0).bytes(1_600_000), dtype)
    nearest_to_zeros = [*(np.arange(20_000) * np.pi / 2), *(16367173 * 2.0 ** np.arange(70, 75))]
    x = np.concatenate([edge_values(dtype), every_exponent, nearest_to_zeros], dtype=dtype)
    assert_within_ulps(apply(lanes, f"lanes_{name}", x), getattr(np, name)(x.astype(np.longdouble)), 0.9)


def test_lanes_convert_integers_as_a_cast_does(lanes):
    bits = np.frombuffer(np.random.default_rng(0).bytes(80_000), "int64")
    x = np.concatenate([edge_values("int64"), bits >> np.arange(len(bits)) % 64])
    assert_identical(apply(lanes, "lanes_to_double", x, result=float), x.astype(float))


@pytest.mark.parametrize("dtype", FLOATS)
def test_lanes_power_is_within_one_ulp(lanes, dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 40_000
    every_exponent = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    near_one = 1 + rng.integers(-500, 500, count) * info.eps
    pairs = [edge_pairs(dtype), (every_exponent, every_exponent[::-1])]
    for bases in np.abs(every_exponent), near_one, rng.uniform(0.5, 2, count), rng.uniform(1.4, 1.43, count):
        a = bases.astype(dtype)
        b = (rng.uniform(np.log(info.smallest_subnormal) - 3, np.log(info.max) + 3, count) / np.log(a)).astype(dtype)
        pairs += [(a, b), (-a, np.rint(b))]
    whole = 1 / info.eps  # parity ends at twice this
    large = np.array([whole / 2 - 0.5, whole - 1, whole - 0.5, whole, whole + 1, 2 * whole - 1, 2 * whole + 2], dtype)
    pairs.append([axis.ravel() for axis in np.meshgrid(edge_values(dtype), np.concatenate([large, -large]))])
    a, b = (np.concatenate(side) for side in zip(*pairs, strict=True))
    a, b = (np.where(np.isnan(x), np.nan, x) for x in (a, b))  # libm treats a signalling NaN apart
    assert_within_ulps(apply(lanes, "lanes_power", a, b), a.astype(np.longdouble) ** b, 0.9)


@pytest.mark.parametrize("dtype", FLOATS)
def test_lanes_power_is_exact_where_it_can_be(lanes, dtype):
    info = np.finfo(dtype)
    cases = [(2, k, 2.0**k) for k in range(info.minexp - info.nmant, info.maxexp)]
    for root, k in itertools.product(range(2, 3000), range(1, info.nmant + 1)):
        if root**k < 2 ** (info.nmant + 1):
            shift = (info.maxexp - info.nmant - 2) // k
            cases += [(-root, k, (-root) ** k), (root**2, k / 2, root**k)]
            cases += [(root * 2.0**n, k, root**k * 2.0 ** (n * k)) for n in (shift, -shift)]
    a, b, exact = np.array(cases, float).T.astype(dtype, "C")
    assert_array_equal(apply(lanes, "lanes_power", a, b), exact)


class Matrix(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("shape", ctypes.c_long * 2), ("strides", ctypes.c_long * 2)]


@pytest.fixture(scope="module")
def products_path(tmp_path_factory):
    sources = HERE / "products_shim.cpp", CSRC / "runtime/blas.cpp", CSRC / "runtime/threads.cpp"
    return build(tmp_path_factory, *sources, "-ldl", "-pthread")


@pytest.fixture(params=[16, 32, 64])
def products(request, products_path):
    library = ctypes.CDLL(products_path)
    library.use_vector_bytes.restype = ctypes.c_bool
    if not library.use_vector_bytes(request.param):
        pytest.skip(f"this {platform.machine()} processor has no {request.param}-byte vectors")
    library.configure_blas(bytes(BLAS_LIBRARY))
    library.set_thread_count(2)
    return library


def multiply(library, name, out, a, b, add):
    function = library[f"{name}_{out.dtype}"]
    function.restype = ctypes.c_char_p
    operands = [Matrix(x.ctypes.data, x.shape, tuple(stride // x.itemsize for stride in x.strides)) for x in (a, b)]
    if failure := function(address(out), *map(ctypes.byref, operands), ctypes.c_bool(add)):
        raise RuntimeError(failure.decode())


def check_product(library, name, a, b, out=None):
    """Operands hold small whole numbers, so every order of summation gives the same result."""
    expected = np.einsum("ik,kj->ij", a, b) if a.size < 10**5 else a @ b
    out = np.empty(expected.shape, a.dtype) if out is None else out
    out[...] = np.nan
    multiply(library, name, out, a, b, add=False)
    assert np.array_equal(out, expected, equal_nan=True), (a.shape, a.strides, b.shape, b.strides)
    out[...] = start = np.arange(out.size).reshape(out.shape)
    multiply(library, name, out, a, b, add=True)
    assert np.array_equal(out, start + expected, equal_nan=True), (a.shape, a.strides, b.shape, b.strides)


def layouts(rng, rows, columns, dtype):
    square = rng.integers(-4, 5, (2 * rows + 2, 3 * columns + 3)).astype(dtype)
    for padded in (square, np.asfortranarray(square)):
        window = padded[1 : rows + 1, 1 : columns + 1]
        yield from (window.copy("K"), window, window[::-1], window[:, ::-1])
        yield np.broadcast_to(padded[:1, :columns], (rows, columns))
        yield np.broadcast_to(padded[:rows, :1], (rows, columns))
    yield square[::2, ::-3][:rows, :columns]
    yield np.lib.stride_tricks.as_strided(square, (rows, columns), (square.itemsize, square.itemsize))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 1), (3, 160)])
@pytest.mark.parametrize("terms", [1025, 2049, 4097, 8192, 50_000])
def test_dot_products_drift_no_more_with_narrow_vectors(products, rows, columns, terms):
    a, b = np.full((rows, terms), 0.1, np.float32), np.ones((columns, terms), np.float32).T
    out = np.empty((rows, columns), np.float32)
    multiply(products, "gemm", out, a, b, add=False)
    assert_allclose(out, terms * float(a[0, 0]), rtol=4e-6)
    rng = np.random.default_rng(0)
    check_product(
        products, "gemm", *(rng.integers(-4, 5, x.shape).astype(x.dtype, order="C" if x is a else "F") for x in (a, b))
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_matvec_layouts(products, dtype):
    rng = np.random.default_rng(1)
    shapes = [*itertools.product([0, 1, 2, 7, 19], repeat=2), (5, 150), (450, 130), (3, 2100)]
    for rows, columns in shapes:
        x = rng.integers(-4, 5, (2 * columns + 1, 1)).astype(dtype)
        vectors = [x[:columns], x[::-2][:columns], np.broadcast_to(x[0], (columns, 1))]
        for a, vector in itertools.product(layouts(rng, rows, columns, dtype), vectors):
            check_product(products, "matvec", a, vector)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gemm_layouts(products, dtype):
    rng = np.random.default_rng(2)
    empty = [(0, 3, 4), (3, 0, 4), (3, 4, 0)]
    for m, k, n in [*empty, (1, 9, 20), (20, 9, 1), (6, 1, 21), (7, 5, 3), (5, 45, 70), (67, 61, 71)]:
        rights = list(layouts(rng, k, n, dtype))
        for index, a in enumerate(layouts(rng, m, k, dtype)):
            for b in rights[index % 3 :: 3]:
                check_product(products, "gemm", a, b)


LARGE_SHAPES = [(700, 300, 1), (1, 900, 700), (5000, 40, 1), (130, 301, 97), (37, 530, 290), (1030, 515, 520)]
LARGE_SHAPES += [(700, 80, 1), (259, 1100, 1), (17_001, 67, 1), (2305, 70, 1)]  # tall columns, streamed or not


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "k", "n"), LARGE_SHAPES)
def test_products_that_threads_share(products, dtype, m, k, n):
    rng = np.random.default_rng(5)
    a, b = (rng.integers(-4, 5, shape).astype(dtype) for shape in [(m, k), (k, n)])
    for left, right in (a, b), (a.copy("F"), b), (a[::-1], b.copy("F")), (a[:, ::-1], b[:, ::-1]):
        check_product(products, "gemm", left, right)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("m", "k", "n"), LARGE_SHAPES)
def test_products_round_alike_on_any_number_of_threads(products, order, m, k, n):
    rng = np.random.default_rng(6)
    a, b = (rng.standard_normal(shape).astype("float32", order) for shape in [(m, k), (k, n)])
    results = np.empty((3, m, n), "float32")
    for threads, out in zip([1, 2, 5], results, strict=True):
        products.set_thread_count(threads)
        multiply(products, "gemm", out, a, b, add=False)
        assert_array_equal(out, results[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_products_propagate_non_finite_values(products, dtype):
    rng = np.random.default_rng(3)
    for (m, k, n), order in itertools.product([(21, 21, 1), (9, 6, 21), (70, 70, 70)], "CF"):
        for position, value in itertools.product(range(min(k, 21)), [np.inf, np.nan]):
            a, b = (rng.integers(0, 3, shape).astype(dtype, order) for shape in [(m, k), (k, n)])
            a[position, position] = value
            check_product(products, "gemm", a, b)
            check_product(products, "gemm", b.T, a.T)


def fenced_buffer(rng, dtype):
    """An array between two pages that may be neither read nor written."""
    page, size = mmap.PAGESIZE, 16 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(address(fence), ctypes.c_size_t(page), 0) == 0
    buffer = memory[page:-page].view(dtype)
    buffer[:] = rng.integers(-4, 5, buffer.size)
    return buffer


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("at_end", [False, True])
def test_products_stay_inside_operands_of_every_width(products, dtype, at_end):
    rng = np.random.default_rng(4)
    left, right, result = (fenced_buffer(rng, dtype) for _ in range(3))

    def place(buffer, rows, columns):
        return (buffer[-rows * columns :] if at_end else buffer[: rows * columns]).reshape(rows, columns)

    for n in [*range(1, 70), *range(70, 420, 7), 384, 385]:
        check_product(products, "matvec", place(left, 15, n), place(right, n, 1), place(result, 15, 1))
        check_product(products, "matvec", place(left, 3, n).T, place(right, 3, 1), place(result, n, 1))
        check_product(products, "gemm", place(left, 5, 3), place(right, 3, n), place(result, 5, n))


def test_blas_is_loaded_only_for_large_products(products_path, tmp_path):
    library = ctypes.CDLL(shutil.copy(products_path, tmp_path))  # A copy has not loaded BLAS yet.
    small, tall, square = np.ones((80, 80)), np.ones((1024, 512)), np.ones((512, 512))
    check_product(library, "gemm", tall, square)  # with no library, by the runtime's own kernel
    for path, message in [
        (bytes(tmp_path / "absent.so"), "cannot load the BLAS library"),
        (bytes(products_path), "does not define scipy_cblas_sgemm"),
    ]:
        library.configure_blas(path)
        check_product(library, "gemm", small, small)
        with pytest.raises(RuntimeError, match=message):
            check_product(library, "gemm", tall, square)
    library.configure_blas(bytes(BLAS_LIBRARY))
    check_product(library, "gemm", tall, square)
