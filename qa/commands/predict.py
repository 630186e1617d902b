"""Answer every question in INPUT (SQuAD JSON, JSON Lines, CSV, TSV or Parquet), and write {id: answer} to OUTPUT.
A - is standard input or output."""

import sys
from dataclasses import asdict
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues
from tqdm import tqdm

from qa.commands import flags as shared
from qa.commands.outputs import check_outputs, is_json
from qa.preprocess.squad import is_squad_2, read_examples, write_predictions


def define(flags: FlagValues) -> None:
    shared.define_reader(flags)
    absl_flags.DEFINE_boolean(
        "abstain", None, 'Write "" where no answer is found. That is the default for a SQuAD 2.0 input.', flags
    )
    absl_flags.DEFINE_string("details", None, "Also write each question's top answers and scores here.", flags)
    absl_flags.DEFINE_integer("top_k", 5, "How many answers go to --details.", 1, None, flags)


def run(flags: FlagValues, input_path: str, output_path: str) -> None:
    outputs = [(output_path, is_json(dict[str, str]))]
    if flags.details:
        outputs.append((flags.details, _is_details))
    check_outputs(outputs, inputs=[input_path])
    examples = read_examples(input_path)
    abstain = is_squad_2(examples) if flags.abstain is None else flags.abstain
    reader = shared.load_reader(flags)
    with tqdm(total=len(examples), unit="question", delay=1, mininterval=0.5 if sys.stderr.isatty() else 30) as bar:
        pairs = [(example.question, example.context) for example in examples]
        ranked = reader.top_answers_many(pairs, flags.top_k if flags.details else 1, bar.update)
    answers = dict(zip((example.id for example in examples), ranked, strict=True))
    best = {key: top[0].text if top[0].found or not abstain else "" for key, top in answers.items()}
    write_predictions(output_path, best)
    if flags.details:
        write_predictions(flags.details, {key: [asdict(answer) for answer in top] for key, top in answers.items()})


def _is_details(content: bytes) -> bool:
    return is_json(dict[str, list[dict[str, Any]]])(content) and b'"score"' in content and b'"qas"' not in content
