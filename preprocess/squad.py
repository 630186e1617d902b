"""Datasets, in any of their formats, as checked examples; and prediction files."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from .errors import InputError
from .files import Content, PathLike, read_file, write_bytes
from .golds import Gold, gold_answers
from .records import Placed, Record, decode, is_json, json_records


class Example(msgspec.Struct, frozen=True, gc=False):
    """With no answers, a question is `impossible` if its passage holds none, and otherwise it is not labelled."""

    id: str
    question: str
    context: str
    answers: tuple[Gold, ...] = ()
    article: str = ""  # the same for questions that must stay on one side of a validation split
    impossible: bool = False
    title: str = ""


class DatasetFile(NamedTuple):
    examples: list[Example]
    fingerprint: str


class _Prediction(msgspec.Struct, gc=False):
    id: str | int
    prediction_text: str | int


def read_dataset(path: PathLike, *, labelled: bool = False, scorable: bool = False) -> DatasetFile:
    """Read a dataset once. `labelled` needs a label on some question, and `scorable` on every one."""
    content = read_file(path)
    return DatasetFile(parse_examples(content, labelled=labelled, scorable=scorable), content.fingerprint)


def read_examples(path: PathLike) -> list[Example]:
    return read_dataset(path).examples


def read_scorable(path: PathLike) -> list[Example]:
    """Read a dataset in which every question has a gold answer, or is marked as having none."""
    return read_dataset(path, scorable=True).examples


def is_squad_2(examples: Sequence[Example]) -> bool:
    """Whether some question has no answer. A file's version field is too often missing or stale to tell."""
    return any(example.impossible for example in examples)


def parse_examples(content: Content, *, labelled: bool = False, scorable: bool = False) -> list[Example]:
    examples = _examples(_records(content), content.name)
    if labelled or scorable:
        unlabelled = [example.id for example in examples if not (example.answers or example.impossible)]
        if len(unlabelled) == len(examples):
            raise InputError(
                f"{content.name}: no question has an answer, in a field or column named 'answers' or 'answer_text', "
                "so it can be predicted but not scored or trained on"
            )
        if unlabelled and scorable:
            raise InputError(
                f"{content.name}: question {unlabelled[0]!r} has no gold answer to score against. "
                "Give it one, or set is_impossible to true if its passage holds none."
            )
    return examples


def read_predictions(path: PathLike) -> dict[str, str]:
    return parse_predictions(read_file(path))


def parse_predictions(content: Content) -> dict[str, str]:
    """A JSON object that maps question ids to answers, or a list of {id, prediction_text}."""
    text = content.text()
    if text.lstrip().startswith("["):
        listed = decode(text, list[_Prediction], f"{content.name} (expected a list of {{id, prediction_text}})")
        pairs = [(one.id, one.prediction_text) for one in listed]
    else:
        decode(text, dict[str, str | int], f"{content.name} (expected {{question id: answer}})")
        pairs = json.loads(text, object_pairs_hook=list)  # a dictionary would hide a repeated key
    predictions = {str(key): str(answer) for key, answer in pairs}
    if len(predictions) < len(pairs):
        ((repeated, _),) = Counter(str(key) for key, _ in pairs).most_common(1)
        raise InputError(f"{content.name}: the question id {repeated!r} is used twice")
    return predictions


def write_predictions(path: PathLike, predictions: Mapping[str, object]) -> None:
    """Write JSON in ASCII, which the leaderboard reads the same under any locale."""
    write_bytes(path, json.dumps(predictions).encode() + b"\n")


def _records(content: Content) -> Iterable[Placed]:
    """The content tells the format, because a pipe has no name to go by."""
    if content.data.startswith(b"PAR1"):
        from .tables import parquet_records

        return parquet_records(content.data, content.name)
    text = content.text()
    if is_json(text):
        return json_records(text, content.name)
    if not text.strip():
        raise InputError(f"{content.name}: empty, so it has no questions")
    from .tables import delimited_records

    return delimited_records(text, content.name)


def _paragraphs(records: Iterable[Placed]) -> Iterator[tuple[str, Record, str, str]]:
    """Each record that should hold a passage, with its place, its article and the article's title."""
    articles = 0
    for outer_place, outer in records:
        inner: Iterable[Placed] = [(outer_place, outer)]
        if isinstance(outer.data, list) and outer.question is UNSET:
            inner = ((f"{outer_place}, data[{index}]", record) for index, record in enumerate(outer.data))
        for place, record in inner:
            title = str(record.title or "")
            if record.paragraphs is not None:
                for index, paragraph in enumerate(record.paragraphs):
                    yield f"{place}.paragraphs[{index}]", paragraph, str(articles), title
                articles += 1
            elif record.header is None or record.context is not UNSET:  # MRQA starts with a header line
                yield place, record, title, title


def _examples(records: Iterable[Placed], name: str) -> list[Example]:
    examples: dict[str, Example] = {}
    contexts: dict[str, str] = {}  # one copy of each passage
    empty_lists, without_id = 0, []
    for place, paragraph, article, title in _paragraphs(records):
        context = paragraph.context or ""
        if paragraph.qas is None:
            context = contexts.setdefault(context, context)
        for record in [paragraph] if paragraph.qas is None else paragraph.qas:
            if record.question is UNSET or paragraph.context is UNSET:
                raise InputError(f"{place}: {_missing_fields(record, paragraph)}")
            given = record.qid if record.id is None else record.id
            key = str(len(examples) + 1 if given is None else given)
            if given is None:
                without_id.append(place)
            if without_id and len(without_id) <= len(examples):
                raise InputError(f"{without_id[0]}: a question has no id, though others have. Give all or none an id.")
            if key in examples:
                raise InputError(f"{place}: the question id {key!r} is used twice")
            golds = () if record.is_impossible else gold_answers(record, context, place)
            impossible = golds is not None and not golds
            examples[key] = Example(key, record.question or "", context, golds or (), article, impossible, title)
            if impossible and not record.is_impossible:
                empty_lists += 1
    if not examples:
        raise InputError(f"{name}: the dataset has no questions")
    if empty_lists == len(examples):  # a test set whose labels are withheld
        return [msgspec.structs.replace(example, impossible=False) for example in examples.values()]
    return list(examples.values())


def _missing_fields(record: Record, paragraph: Record) -> str:
    if record.question is not UNSET:
        return "the field 'context' is missing"
    if paragraph.qas is not None:
        return "the field 'question' is missing from one of its 'qas'"
    if paragraph.context is not UNSET:
        return "the field 'question', or a list of them in 'qas', is missing"
    return "no questions found. Expected the fields 'question' and 'context', or SQuAD's 'data' and 'paragraphs'."
