"""Traces the project in a forked process, noting where it reads the clock or a secret, and altering some reads."""

import json
import os
import pickle
import random
import sys
import traceback
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from . import clock, environment, location
from .channel import Json


class Read(NamedTuple):
    # A variable, or a call such as `date.today()`.
    name: str
    file: str | None
    line: int | None


@dataclass
class Trial:
    answer: Json = field(default_factory=dict)
    # What each read gave, in the order of first use.
    times: dict[Read, list[int]] = field(default_factory=dict)
    secrets: dict[Read, str] = field(default_factory=dict)


class Trials:
    """Each trial gets the times and random numbers that the first one got, so only what is altered differs."""

    def __init__(self, trace: Callable[[], Json]) -> None:
        self._trace = trace
        self._seed = os.urandom(32)

    def first(self) -> Trial | None:
        return _forked(lambda: self._run(Trial(), (), 0))

    def repeat(self, first: Trial, altered: Collection[Read] = (), shift_ns: int = 0) -> Trial | None:
        def quietly() -> Trial:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), 1)
                os.dup2(nothing.fileno(), 2)
            return self._run(first, altered, shift_ns)

        return _forked(quietly)

    def _run(self, first: Trial, altered: Collection[Read], shift_ns: int) -> Trial:
        trial = Trial()
        earlier = {read: iter(times) for read, times in first.times.items()}

        def time(call: str, real: int) -> int:
            read = _here(call)
            value = next(earlier[read], real) if read in earlier else real
            trial.times.setdefault(read, []).append(value)
            return value + shift_ns if read in altered else value

        def secret(name: str, real: str) -> str:
            read = _here(name)
            trial.secrets[read] = real
            return environment.altered(real) if read in altered else real

        clock.install(time)
        environment.install(secret)
        random.seed(self._seed)
        identifiers = random.Random(self._seed + b"uuid")
        uuid.uuid4 = lambda: uuid.UUID(bytes=identifiers.randbytes(16), version=4)
        # The answer may hold the user's own subclasses of `str`, which the parent could not load.
        trial.answer = json.loads(json.dumps(self._trace()))
        return trial


def _here(name: str) -> Read:
    at = location.caller()
    return Read(name, at["file"], at["line"]) if at else Read(name, None, None)


def _forked(run: Callable[[], Trial]) -> Trial | None:
    """None if the process ends first. It has the channel to the CLI to itself while the parent waits."""
    reading, writing = os.pipe()
    sys.stderr.flush()
    if not (child := os.fork()):
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(run()))
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stderr.flush()
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as source:
            trial: Trial = pickle.load(source)
        return trial
    except (EOFError, pickle.UnpicklingError):
        return None
    finally:
        os.waitpid(child, 0)
