"""Unicode's normal forms, in linear time."""

import re
import unicodedata
from typing import Literal

_LONG_RUN = re.compile(r"([^\w\x00-\x7f]{30})")  # of accents, among other things


def normalized(form: Literal["NFC", "NFD", "NFKD"], text: str) -> str:
    """Sorting a run of accents takes quadratic time, so a longer run than any language has is taken in pieces."""
    return "".join(unicodedata.normalize(form, piece) for piece in _LONG_RUN.split(text))
