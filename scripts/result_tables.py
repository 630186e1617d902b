"""The tables of docs/results.md, from the records in results/."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from qa.analysis.comparison import paired_interval
from scripts.result_records import Record, read_record
from scripts.result_rows import ROWS, run_name

Records = Mapping[str, Sequence[Record]]  # each row's recorded seeds

_WITHOUT_AND_WITH_FILTER = [
    ("baseline", "filtered"),
    ("baseline-short", "filtered-short"),
    ("baseline-short", "filtered-sum"),
    ("baseline-short", "filtered_max"),
    ("hidden150", "hidden150_filtered"),
    ("authors", "authors-filtered"),
]


def read_records(results: Path) -> Records:
    folders = {name: [results / run_name(name, seed) for seed in row.seeds] for name, row in ROWS.items()}
    return {name: [read_record(folder) for folder in some if folder.exists()] for name, some in folders.items()}


def with_tables(page: str, records: Records) -> str:
    published = {name: runs for name, runs in records.items() if ROWS[name].published}
    squad_2 = {name: runs for name, runs in records.items() if ROWS[name].dataset == "squad2.0"}
    others = {name: runs for name, runs in records.items() if name not in published | squad_2}
    for headings, *rows in (
        _scores("The papers' runs", published),
        _scores("Other runs", others),
        _scores("On SQuAD 2.0", squad_2),
        _filter_gains(records),
    ):
        page = with_table(page, headings, rows)
    return page


def with_table(page: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The page, with a new table in place of the one that has the same first heading."""
    lines = [_line(headings), "|---" * len(headings) + "|", *map(_line, rows)]
    before, after = re.split(rf"(?m)^\| {headings[0]} \|.*(?:\n\|.*)*", page)
    return before + "\n".join(lines) + after


def _scores(title: str, records: Records) -> Iterator[list[str]]:
    has_published = any(ROWS[name].published for name in records)
    scored = ["Validation", "Dev", "Dev (paper's decoder)"]
    yield [title, *["Published"] * has_published, *scored, "Epochs", "Seeds", "Vectors", "Hardware", "Minutes"]
    for name, runs in records.items():
        labels = [_label(name), *[ROWS[name].published] * has_published]
        if not runs:
            yield [*labels, "not measured", *[""] * 7]
            continue
        yield [
            *labels,
            _em_and_f1([run.validation for run in runs]),
            _em_and_f1([run.dev.mean(0) for run in runs]),
            _em_and_f1([run.dev_as_published.mean(0) for run in runs]),
            _distinct(f"{run.history[-1]['epoch']:g}" for run in runs),
            _distinct(str(run.config.seed) for run in runs),
            _distinct(run.config.vectors for run in runs),
            _distinct(run.hardware for run in runs),
            f"{np.mean([run.history[-1]['seconds'] for run in runs]) / 60:.1f}",
        ]


def _filter_gains(records: Records) -> Iterator[list[str]]:
    yield ["With the filter", "Epochs", "Seeds", "Validation F1", "Dev F1", "95% interval on dev"]
    for plain, filtered in _WITHOUT_AND_WITH_FILTER:
        pairs = [(a, b) for a in records[plain] for b in records[filtered] if a.config.seed == b.config.seed]
        if pairs:
            gains = np.array([b.dev[:, 1] - a.dev[:, 1] for a, b in pairs])  # seeds, questions
            yield [
                _label(filtered),
                str(pairs[0][1].config.epochs),
                _distinct(str(a.config.seed) for a, _ in pairs),
                _mean([b.validation[1] - a.validation[1] for a, b in pairs], "+"),
                _mean(gains.mean(1).tolist(), "+"),
                "{:+.1f} to {:+.1f}".format(*paired_interval(gains.mean(0))),
            ]


def _label(name: str) -> str:
    """The preset, and the flags that have no column of their own."""
    flags = [flag for setting, flag in ROWS[name].flags().items() if setting not in ("epochs", "vectors")]
    return f"`{ROWS[name].example or ' '.join([ROWS[name].preset, *flags])}`"


def _em_and_f1(by_seed: Sequence[np.ndarray]) -> str:
    em, f1 = zip(*by_seed, strict=True)
    return f"{np.mean(em):.1f} / {_mean(f1)}"


def _mean(values: Sequence[float], sign: str = "") -> str:
    return f"{np.mean(values):{sign}.1f}" + (f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else "")


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(texts))


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
