"""Faults that strike at a chosen step of whatever is done to the files."""

import contextlib
import errno
import gc
import itertools
import os

import pytest

from tfrecord_lite._storage.frame_writer import FrameWriter
from tfrecord_lite._storage.fs.local import Location

LOCAL_STEPS = [
    *((os, name) for name in ("mkdir", "replace", "unlink", "fsync", "rmdir")),
    (Location, "create"),
    (FrameWriter, "_put"),
]


def strike_at(patch, number, strike, after, steps=LOCAL_STEPS):
    """Call `strike` before or after the file-system step of that number."""
    calls = itertools.count()

    def wrap(function):
        def step(*arguments, **options):
            hit = next(calls) == number
            if hit and not after:
                strike()
            if hit:
                function(*arguments, **options)  # A file that it opens is dropped, and so closed.
                strike()
            return function(*arguments, **options)

        return step

    for owner, name in steps:
        patch.setattr(owner, name, wrap(getattr(owner, name)))
    return calls


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def interrupt():
    raise KeyboardInterrupt


class Death(BaseException):
    pass


def _until_frozen(action, number):
    """Imitate a death where there is no fork: from that step on, nothing changes any file."""

    def die(*arguments, **options):
        for owner, name in LOCAL_STEPS:
            patch.setattr(owner, name, die)
        raise Death

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Death):
        strike_at(patch, number, die, after=False)
        action()
        return False
    gc.collect()  # It closes the files that were open.
    return True


def until_struck(action, number, fault):
    """Run `action` with a "death", a "full" disk or an "interrupt". True if it got to that step."""
    if fault == "death" and not hasattr(os, "fork"):
        return _until_frozen(action, number)
    if fault == "death":
        if (child := os.fork()) == 0:
            try:
                strike_at(pytest.MonkeyPatch(), number, lambda: os._exit(9), after=False)
                action()
                os._exit(0)
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, 9)
        return code == 9
    with pytest.MonkeyPatch.context() as patch:
        calls = strike_at(
            patch, number, full_disk if fault == "full" else interrupt, fault != "full"
        )
        try:
            action()
        except (OSError, KeyboardInterrupt) as error:
            assert getattr(error, "errno", errno.ENOSPC) == errno.ENOSPC
        return next(calls) > number
