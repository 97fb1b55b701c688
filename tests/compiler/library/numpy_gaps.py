"""The public names of NumPy that the compiler has no implementation of, by reason. docs/numpy.md lists them."""

# These need none.
USABLE = {
    "Constants": {"np": "e euler_gamma False_ inf little_endian nan newaxis pi ScalarType True_"},
    "Classes, for `isinstance` and `issubdtype`": {
        "np": "character complexfloating flatiter flexible floating generic inexact integer number signedinteger ufunc"
        " unsignedinteger"
    },
    "Exceptions": {"np": "exceptions", "np.linalg": "LinAlgError"},
    "Modules, as far as this page lists their names": {"np": "emath fft lib linalg random testing"},
}

_DISTRIBUTIONS = "bytes f noncentral_chisquare noncentral_f power triangular vonmises wald"

REFUSED = {
    "Other dtypes: strings, dates, objects, records and floats of other widths": {
        "np": "busday_count busday_offset busdaycalendar bytes_ char clongdouble complex256 datetime64"
        " datetime_as_string datetime_data float128 float16 frompyfunc half is_busday isnat longdouble object_ rec"
        " recarray record str_ strings timedelta64 void"
    },
    "Other kinds of array or polynomial": {"np": "bmat ma memmap poly1d polynomial"},
    "Files and text: use them outside": {
        "np": "array2string array_repr array_str base_repr binary_repr format_float_positional format_float_scientific"
        " fromfile fromregex fromstring genfromtxt load loadtxt save savetxt savez savez_compressed",
        "ndarray": "dump dumps tofile",
    },
    "Memory itself, which compiled code may lay out in its own way": {
        "np": "ctypeslib from_dlpack frombuffer isfortran may_share_memory nditer nested_iters require shares_memory",
        "ndarray": "base byteswap ctypes data device flags getfield resize setfield setflags to_device tobytes view",
    },
    "Settings of the process: change them around the call": {
        "np": "get_printoptions getbufsize geterrcall printoptions set_printoptions setbufsize seterrcall"
    },
    "Tools and tables of NumPy's own": {
        "np": "core dtypes einsum_path f2py get_include info mintypecode sctypeDict show_config show_runtime test"
        " typecodes typename typing"
    },
    "Generators and seeds of other kinds: pass a generator in, or use `default_rng` or `RandomState`": {
        "np.random": "BitGenerator Generator MT19937 PCG64 PCG64DXSM Philox SeedSequence SFC64",
        "Generator": "bit_generator spawn",
    },
    "Deprecated by NumPy": {"np": "row_stack", "np.random": "random_integers", "RandomState": "random_integers"},
    "Not implemented": {
        "np": "apply_over_axes bitwise_count broadcast common_type frexp histogram2d histogram_bin_edges histogramdd i0"
        " isdtype ldexp longlong mask_indices min_scalar_type packbits setxor1d spacing ulonglong unique_all"
        " unique_counts unique_inverse unique_values unpackbits",
        "np.linalg": "tensorinv tensorsolve",
        "np.random": _DISTRIBUTIONS,
        "Generator": f"{_DISTRIBUTIONS} multivariate_hypergeometric permuted",
        "RandomState": f"{_DISTRIBUTIONS} tomaxint",
    },
}
