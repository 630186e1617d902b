"""Write an HTML page with each run's curves and scores, and compare the others with the first.
A RUN is a run folder or `bundled`. One with no dev-prediction.json answers the dev file now."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.outputs import check_analysis_output, write_page
from qa.history import DEV_PREDICTION
from qa.preprocess.squad import read_scorable
from qa.process import tune_process


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string(
        "dev_file", None, "The file that the runs predicted, squad2.0, or by default squad1.1.", flags
    )
    absl_flags.DEFINE_string("out", "report.html", "The page to write.", flags)
    shared.define_sources(flags, ("data_dir",))


def run(flags: FlagValues, *runs: str) -> None:
    from qa.analysis.comparison import report_page
    from qa.preprocess.sources import Sources
    from qa.storage import model_folder

    check_analysis_output(flags.out, inputs=[flags.dev_file] if flags.dev_file else [])
    examples = read_scorable(Sources(**shared.sources(flags)).dev_path())
    if not all((model_folder(run) / DEV_PREDICTION).exists() for run in runs):
        tune_process(training=False)
    write_page(flags.out, report_page(runs, examples))
