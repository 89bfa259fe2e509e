"""Routes Python's ways of asking for the time through one function."""

import ctypes
import gc
import sys
import time
from collections.abc import Callable
from datetime import date, datetime, timezone, tzinfo
from typing import Any

# These keep the time to themselves, and a request that is signed with another time is rejected.
_LEFT_ALONE = ("logging", "botocore")
_real_ns = time.time_ns


def install(read: Callable[[str, int], int]) -> None:
    """`read` takes the call's name and the real time, and gives the time to report, in nanoseconds."""

    def nanoseconds(call: str) -> int:
        frame = sys._getframe(1)
        while frame.f_globals is globals() and frame.f_back:
            frame = frame.f_back
        if frame.f_globals.get("__name__", "").partition(".")[0] in _LEFT_ALONE:
            return _real_ns()
        return read(call, _real_ns())

    def seconds(call: str) -> float:
        return nanoseconds(call) / 1e9

    def now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
        return cls.fromtimestamp(seconds("datetime.now()"), tz)

    def utcnow(cls: type[datetime]) -> datetime:
        return cls.fromtimestamp(seconds("datetime.utcnow()"), timezone.utc).replace(tzinfo=None)

    def today(cls: type[date]) -> date:
        return cls.fromtimestamp(seconds(f"{cls.__name__}.today()"))

    def taking_seconds(name: str) -> Callable[..., object]:
        real = getattr(time, name)
        return lambda given=None: real(seconds(f"time.{name}()") if given is None else given)

    localtime, asctime, strftime = time.localtime, time.asctime, time.strftime
    functions: dict[str, Callable[..., object]] = {
        "time": lambda: seconds("time.time()"),
        "time_ns": lambda: nanoseconds("time.time_ns()"),
        "asctime": lambda given=None: asctime(given or localtime(seconds("time.asctime()"))),
        "strftime": lambda form, given=None: strftime(form, given or localtime(seconds("time.strftime()"))),
        **{name: taking_seconds(name) for name in ("localtime", "gmtime", "ctime")},
    }
    for name, function in functions.items():
        # Like a builtin, it must not become a method in `Formatter.converter = time.gmtime`.
        setattr(time, name, staticmethod(function))
    _set_class_method(datetime, now)
    _set_class_method(datetime, utcnow)
    _set_class_method(date, today)


def _set_class_method(cls: type, method: Callable[..., Any]) -> None:
    """Changes a built-in class in place. A subclass would miss pandas, and break pyspark's look-ups by type."""
    (attributes,) = gc.get_referents(vars(cls))
    attributes[method.__name__] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
