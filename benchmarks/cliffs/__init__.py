"""Numeric programs in the styles that users write, each against a twin differentiated by hand in C++.

`NAME.py` has `data()`, and `CASES`, a dict of derivatives that take `*data()` and give the same answer as `NAME.cpp`.
A case named "control..." is spelt to avoid what its program tests, and does not count towards the mean or the worst.
A program may also have `EARLIER_CALLS`, the arguments that a case is to have seen before it is timed.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted(twin.stem for twin in FOLDER.glob("*.cpp"))
