"""Where the time of compiled code goes."""

import contextlib
from collections.abc import Iterator

from ._core import Profile, Profiler


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Times each kernel that this thread calls in a `with` block. The profile is filled at its end.

    Functions are compiled again, with a clock around each kernel that adds about 0.1 µs a band.
    """
    taken, profiler = Profile(), Profiler()
    try:
        yield taken
    finally:
        profiler.finish(taken)
