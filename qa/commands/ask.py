"""Answer one question about a passage, and show the answer in its sentence."""

import json
import re
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.preprocess.errors import InputError
from qa.preprocess.files import read_text

if TYPE_CHECKING:
    from qa.answering.decoding import Answer

_SURROUNDINGS = 200  # the most characters shown on each side of an answer
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s+(?=[^a-z\s])|\n\s*\n")


def define_question(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("question", None, "The question.", flags, required=True)
    absl_flags.DEFINE_string("context", None, "The passage.", flags)
    absl_flags.DEFINE_string("context_file", None, "A UTF-8 text file that holds the passage.", flags)


def read_question(flags: FlagValues) -> tuple[str, str]:
    if (flags.context is None) == (flags.context_file is None):
        raise absl_flags.Error("Give either --context or --context_file.")
    context = flags.context if flags.context_file is None else read_text(flags.context_file)
    for role, text in ("question", flags.question), ("passage", context):
        if not text.strip():
            raise InputError(f"The {role} is empty")
    return flags.question, context


def define(flags: FlagValues) -> None:
    define_question(flags)
    absl_flags.DEFINE_integer("top_k", 1, "How many distinct answers to give.", 1, None, flags)
    absl_flags.DEFINE_boolean("json", False, "Print a list of {text, start, end, score}.", flags)
    shared.define_reader(flags)


def run(flags: FlagValues) -> None:
    question, context = read_question(flags)
    answers = shared.load_reader(flags).top_answers(question, context, flags.top_k)
    if flags.json:
        print(json.dumps([asdict(answer) for answer in answers]))
    else:
        print("\n".join(describe(answer, context, colour=sys.stdout.isatty()) for answer in answers))


def describe(answer: "Answer", context: str, colour: bool) -> str:
    before = _SENTENCE_BREAK.split(context[max(0, answer.start - _SURROUNDINGS) : answer.start] + "X")[-1][:-1]
    after = context[answer.end : answer.end + _SURROUNDINGS]
    following = _SENTENCE_BREAK.search(answer.text + after, len(answer.text))
    after = after[: following.start() - len(answer.text)] if following else after
    opening, closing = ("\x1b[1;7m", "\x1b[0m") if colour else ("[", "]")
    before, text, after = map(_printable, (before, answer.text, after))
    return f"{text}  (score {answer.score:.2f})\n    {before.lstrip()}{opening}{text}{closing}{after.rstrip()}"


def _printable(text: str) -> str:
    """One line, with no control character that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", re.sub(r"\s+", " ", text))
