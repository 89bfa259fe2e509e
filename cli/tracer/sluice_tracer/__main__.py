"""Prepares the interpreter, then traces the project that the first line of stdin names."""

import os
import sys

# pyspark walks expressions recursively, and people fold hundreds of columns into one.
RECURSION_LIMIT = 8000


def main() -> None:
    # Code that loops over a set of names must give the same plan every time.
    if os.environ.get("PYTHONHASHSEED") != "0":
        environment = {**os.environ, "PYTHONHASHSEED": "0"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)

    # Without -P the project leads the path, where its `json.py` would hide the real one.
    sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]
    sys.setrecursionlimit(RECURSION_LIMIT)

    from . import errors, location, requirement, time_zone
    from .channel import Channel

    channel = Channel()
    request = channel.receive()
    location.set_project(request["root"], request["files"])
    try:
        time_zone.adopt(request["time_zone"])
        requirement.import_pyspark()

        from .project import answer
    except errors.REPORTED as error:
        channel.send({"error": errors.describe(error)})
        return

    if request.get("packaging"):
        from .frozen import checked_answer

        channel.send(checked_answer(lambda: answer(request, channel)))
    else:
        channel.send(answer(request, channel))


if __name__ == "__main__":
    main()
