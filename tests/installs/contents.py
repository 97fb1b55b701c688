"""What a wheel must hold, and that it holds nothing else."""

import subprocess
from fnmatch import fnmatch
from pathlib import Path
from zipfile import ZipFile

# The folders of the source that are copied whole, and where they go.
COPIED = {
    "lantern": "lantern",
    "csrc/include": "lantern/include",
    **{f"csrc/{name}": f"lantern/support/{name}" for name in ("boundary", "cuda", "host", "runtime", "vendor")},
}
BUILT = (
    "lantern/_runtime.*.so",
    "lantern/queries/_kernels.*.so",
    "lantern/support/liblantern_support.a",
    "lantern/openblas/libscipy_openblas.so",
    *(f"lantern_ad-*.dist-info/{name}" for name in ("METADATA", "RECORD", "WHEEL")),
)
# OpenBLAS needs these on some architectures. Any other library is a stray until its licence is listed below.
FORTRAN_RUNTIME = ("lantern/openblas/libgfortran-*", "lantern/openblas/libquadmath-*")
# Each file of licences, and words that show it to be the right one.
LICENCES = {
    "lantern/licences/picojson/LICENSE": ["Kazuho Oku"],
    "lantern/licences/pocketfft/LICENSE": ["Max-Planck-Society", "Peter Bell"],
    "lantern/licences/pybind11/LICENSE": ["Wenzel Jakob"],
    "lantern/openblas/LGPL-2.1.txt": ["GNU LESSER GENERAL PUBLIC LICENSE", "Version 2.1"],
    "lantern/openblas/LICENSE.txt": [
        "The OpenBLAS Project",
        "Name: LAPACK",
        "libgfortran",
        "libquadmath",
        "GCC RUNTIME LIBRARY EXCEPTION",
        "GNU GENERAL PUBLIC LICENSE",
    ],
}


def copied_files(source):
    for folder, target in COPIED.items():
        tracked = subprocess.check_output(["git", "ls-files"], cwd=source / folder, text=True).splitlines()
        yield from (f"{target}/{name}" for name in tracked)


def faults_of(wheel: Path, source: Path):
    with ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
        for name in sorted(names & LICENCES.keys()):
            text = archive.read(name).decode()
            yield from (f"{name} does not mention {words}" for words in LICENCES[name] if words not in text)
    vendored = {f"lantern/licences/{folder.name}/LICENSE" for folder in (source / "csrc" / "vendor").iterdir()}
    expected = {*copied_files(source), *LICENCES, *vendored}
    yield from (f"missing: {name}" for name in sorted(expected - names))
    yield from (f"missing: {pattern}" for pattern in BUILT if not any(fnmatch(name, pattern) for name in names))
    for name in sorted(names - expected):
        if not any(fnmatch(name, pattern) for pattern in BUILT + FORTRAN_RUNTIME):
            yield f"stray: {name}"
