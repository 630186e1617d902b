"""Self-contained HTML pages, and the figures in them."""

import base64
import io
from typing import Any

from qa.preprocess.errors import InputError

try:
    import jinja2
    from matplotlib.figure import Figure
except ImportError:
    raise InputError('Pages and figures need the report extra: in a clone, pip install -e ".[report]"') from None

SIGNATURE = b"bidaf analysis"  # in every page and figure, so that only those are ever replaced


def panels(count: int, width: float = 11, height: float = 3) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": SIGNATURE.decode()})
    return buffer.getvalue()


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qa.analysis"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["image"] = lambda figure: "data:image/png;base64," + base64.b64encode(png(figure)).decode()
    page = environment.get_template(template).render(signature=SIGNATURE.decode(), **values)
    return page.encode(errors="replace")
