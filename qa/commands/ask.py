"""Answer questions from files and folders, or from one passage, and show each answer in its sentence.

A PATH is a folder, a file of plain text, Markdown, HTML, PDF or Word, or - for standard input.
Without --question, questions are read from standard input, one a line.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.display import describe, describe_sourced, listing, printable
from qa.commands.prompt import read_questions
from qa.documents.extraction import needs_extraction
from qa.preprocess.errors import InputError
from qa.preprocess.files import read_text

if TYPE_CHECKING:
    from qa.answering.decoding import Answer

Answering = Callable[[str], tuple[Sequence["Answer"], list[str]]]  # from a question to answers and their descriptions


def define_question(flags: FlagValues) -> None:
    absl_flags.DEFINE_multi_string("question", None, "The question.", flags)
    absl_flags.DEFINE_multi_string("context", None, "The passage.", flags)
    absl_flags.DEFINE_multi_string("context_file", None, "A UTF-8 text file that holds the passage.", flags)


def read_question(flags: FlagValues) -> tuple[str, str]:
    """The question and the passage, for a command that takes one of each."""
    if len(flags.question or []) != 1:
        raise absl_flags.Error("Give one --question.")
    return _filled("question", flags.question[0]), _read_passage(flags)


def define(flags: FlagValues) -> None:
    define_question(flags)
    flags["question"].help = "A question. It may be repeated."
    flags["context"].help = "A passage to read, in place of any PATH."
    flags["context_file"].help = "A UTF-8 text file that holds the passage. Several are searched, as PATHs are."
    absl_flags.DEFINE_integer("top_k", 1, "How many distinct answers to give.", 1, None, flags)
    absl_flags.DEFINE_boolean("json", False, "Print each question's answers as a JSON list, on one line.", flags)
    absl_flags.DEFINE_string("cache_dir", None, "Where the index of the documents is kept.", flags)
    shared.define_reader(flags)


def run(flags: FlagValues, *paths: str) -> None:
    files = flags.context_file or []
    if not (paths or files or flags.context):
        raise absl_flags.Error("Give the files or folders to search, or a passage with --context or --context_file.")
    if "-" in (*paths, *files) and not flags.question:
        raise absl_flags.Error("Standard input cannot hold both a document and the questions. Give --question.")
    questions = [_filled("question", question) for question in flags.question or []]
    searches = bool(paths) or len(files) > 1 or any(os.path.isdir(file) or needs_extraction(file) for file in files)
    with _searching(flags, [*files, *paths]) if searches else _reading(flags) as answer:
        is_typed = not questions and sys.stdin.isatty()
        for question in questions or read_questions():
            try:
                answers, descriptions = answer(question)
            except InputError as error:
                if not is_typed:
                    raise
                print(error, file=sys.stderr)
                continue
            text = listing(descriptions, answers[0].found)
            if flags.json:
                text = json.dumps([asdict(one) for one in answers])
            elif len(questions) != 1:
                text = f"{text}\n" if is_typed and sys.stdout.isatty() else f"{printable(question)}\n{text}\n"
            print(text, flush=True)  # a program may wait for this answer before it sends the next question


@contextmanager
def _reading(flags: FlagValues) -> Iterator[Answering]:
    context = _read_passage(flags)
    reader = shared.load_reader(flags)

    def answer(question: str) -> tuple[Sequence[Answer], list[str]]:
        answers = reader.top_answers(question, context, flags.top_k)
        return answers, [describe(one, context, sys.stdout.isatty()) for one in answers]

    yield answer


@contextmanager
def _searching(flags: FlagValues, paths: list[str]) -> Iterator[Answering]:
    from qa.documents.collection import Documents

    if flags.context:
        raise absl_flags.Error("Give either --context or files to search, not both.")
    reported: set[tuple[str, str]] = set()

    def report_new_problems() -> None:
        for name, problem in sorted(documents.problems.items() - reported):
            print(printable(f"{name}: {problem}"), file=sys.stderr)
        reported.update(documents.problems.items())

    def answer(question: str) -> tuple[Sequence[Answer], list[str]]:
        answers = reader.search(question, documents, flags.top_k)
        report_new_problems()
        return answers, [describe_sourced(one, sys.stdout.isatty()) for one in answers]

    with Documents(paths, cache_dir=flags.cache_dir) as documents:
        report_new_problems()
        if not len(documents):
            raise InputError("No document with readable text was found.")
        reader = shared.load_reader(flags)
        yield answer


def _read_passage(flags: FlagValues) -> str:
    if len(flags.context or []) + len(flags.context_file or []) != 1:
        raise absl_flags.Error("Give either one --context or one --context_file.")
    return _filled("passage", flags.context[0] if flags.context else read_text(flags.context_file[0]))


def _filled(role: str, text: str) -> str:
    if not text.strip():
        raise InputError(f"The {role} is empty")
    return text
