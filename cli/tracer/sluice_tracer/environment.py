"""Knows the environment's secrets by their names, and routes every read of one through one function."""

import base64
import os
import re
import string
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_SECRET_NAME = re.compile(
    r"""
      (SECRETS?|TOKEN|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|CONNECTION_?STRING)(?![A-Z])
    | (API|ACCESS|ACCOUNT|AES|AUTH|ENCRYPTION|HMAC|LICENSE|PRIVATE|SECRET|SIGNING|SSH)_?KEYS?(?![A-Z])
    | (?<![A-Z])(SALT|PEPPER|CREDS)(?![A-Z])
    | _(PASS|PWD)$
    """,
    re.VERBOSE,
)
# Each character becomes the next of its kind, so that a number, hex or base64 still parses.
_KINDS = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase[6:], string.ascii_uppercase[6:])
_NEXT = str.maketrans("".join(_KINDS), "".join(kind[1:] + kind[0] for kind in _KINDS))
# A shorter piece of a secret may be in a plan by chance.
_PIECE = 8


def install(read: Callable[[str, str], str]) -> None:
    """`read` takes a secret's name and its real value, and gives the value to report."""
    real = os._Environ.__getitem__

    # `getenv`, `environb`, `get`, `items` and `copy` all end here.
    def get(environment: Any, key: Any) -> Any:
        value, name = real(environment, key), os.fsdecode(key)
        if not value or not _SECRET_NAME.search(name.upper()):
            return value
        reported = read(name, os.fsdecode(value))
        return os.fsencode(reported) if isinstance(value, bytes) else reported

    os._Environ.__getitem__ = get  # type: ignore[method-assign]


def altered(secret: str) -> str:
    other = secret.translate(_NEXT)
    return other if other != secret else f"x{secret}x"


def shows_in(secret: str, text: str) -> bool:
    """Whether the text has a piece of the secret, in any case, as it is or through base64."""
    forms = [secret, base64.b64encode(os.fsencode(secret)).decode()]
    with suppress(ValueError):
        forms.append(base64.b64decode(secret, validate=True).decode())
    pieces = {form[start : start + _PIECE] for form in forms for start in range(max(len(form) - _PIECE, 0) + 1)}
    text = text.lower()
    return any(piece.lower() in text for piece in pieces)
