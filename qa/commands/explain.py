"""Write an HTML page that shows how a model read one question. Several models appear side by side."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.ask import define_question, read_question
from qa.commands.outputs import check_analysis_output, write_page
from qa.process import tune_process


def define(flags: FlagValues) -> None:
    define_question(flags)
    shared.define_models(flags)
    absl_flags.DEFINE_string("out", "explain.html", "The page to write.", flags)


def run(flags: FlagValues) -> None:
    question, context = read_question(flags)
    check_analysis_output(flags.out, inputs=flags.context_file or [])
    tune_process(training=False)
    from qa.analysis.explanation import explanation_page

    write_page(flags.out, explanation_page(flags.model, question, context))
