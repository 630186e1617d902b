"""The README's picture of accuracy against speed, drawn from the table of readers in docs/performance.md."""

import re

from qa.analysis.pages import Figure, panels

_ROW = re.compile(r"(?m)^\| ([^|]+) \| (\d\d\.\d) \| ([\d,.]+)[^|]* \|")  # the reader, its F1 and its questions/s


def speed_picture(page: str) -> Figure:
    table = page[page.index("| Reader, in int8 |") :].partition("\n\n")[0]
    figure, (axis,) = panels(1, width=6.5, height=3.2)
    for name, f1, speed in _ROW.findall(table):
        place = float(speed.replace(",", "")), float(f1)
        axis.plot(*place, "o", color="0.4" if "BERT" in name else "C0", markersize=9)
        axis.annotate(name.replace("`", ""), place, (0, 9), textcoords="offset points", ha="center")
    axis.set(xscale="log", xlabel="questions a second, on two AMD Zen 3 cores in int8", ylabel="F1 on SQuAD 1.1 dev")
    axis.xaxis.set_major_formatter("{x:,.0f}")
    axis.margins(0.2)
    return figure
