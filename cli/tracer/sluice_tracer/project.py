"""Executes a project's files in order and collects what they define."""

import importlib.util
import os
import sys
import warnings

from pyspark.pipelines.block_session_mutations import block_session_mutations
from pyspark.pipelines.graph_element_registry import graph_element_registration_context

from . import databricks, errors, location, nodes, refusals, seeds, session
from .channel import Channel, Json
from .client import Client
from .registry import Registry
from .settings import Settings


def answer(request: Json, channel: Channel) -> Json:
    try:
        return {"done": _trace(request, channel)}
    except errors.REPORTED as error:
        return {"error": errors.describe(error)}


def _trace(request: Json, channel: Channel) -> Json:
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

    warnings.filterwarnings("ignore", message="WARN WindowExpression")

    registry = Registry(channel)
    settings = Settings(request["configuration"], request["time_zone"])
    nodes.install()
    seeds.install()
    refusals.install()
    databricks.install(registry)
    session.install(Client(channel, registry, settings), settings)

    root = os.path.abspath(request["root"])
    with graph_element_registration_context(registry), block_session_mutations():
        previous: list[str] = []
        for file in request["files"]:
            path = os.path.abspath(os.path.join(root, file))
            folder = os.path.dirname(path)
            # Libraries come first, so that a dataset's `statistics.py` hides nothing. What
            # the user's files added to the path stays.
            kept = [entry for entry in sys.path if entry not in previous]
            previous = [entry for entry in (folder, root) if entry not in kept]
            sys.path[:] = kept + previous
            _forget_namesakes(folder)
            _execute(path)
        registry.trace_postponed()
    return registry.definitions()


def _forget_namesakes(folder: str) -> None:
    """Lets two folders each have their own `rules.py`."""
    for entry in os.listdir(folder):
        name = entry.removesuffix(".py")
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if name == entry or not loaded or loaded == os.path.join(folder, entry):
            continue
        if location.project_file(loaded):
            del sys.modules[name]


def _execute(path: str) -> None:
    name = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    try:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    except SyntaxError as error:
        # Python names no file when it cannot read the text at all, as with UTF-16.
        if error.filename is None:
            error.filename, error.lineno = path, 1
        raise
