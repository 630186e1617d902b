"""Write an HTML page with each run's curves and scores, and compare the others with the first."""

from absl import flags as absl_flags
from absl.flags import FlagValues

from qa.commands import flags as shared
from qa.commands.outputs import check_analysis_output
from qa.preprocess.files import write_bytes
from qa.preprocess.squad import read_scorable


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("dev_file", None, "The file that the runs predicted, if not the official dev.", flags)
    absl_flags.DEFINE_string("out", "report.html", "The page to write.", flags)
    shared.define_sources(flags, ("data_dir",))


def run(flags: FlagValues, *runs: str) -> None:
    from qa.analysis.comparison import report_page
    from qa.preprocess.sources import Sources

    check_analysis_output(flags.out)
    examples = read_scorable(Sources(**shared.sources(flags)).dev_path())
    write_bytes(flags.out, report_page(runs, examples))
    print(flags.out)
