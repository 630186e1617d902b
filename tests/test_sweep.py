import os
import signal
import subprocess
import sys

import pytest
from absl import flags as absl_flags
from support import ROOT

from qa.commands import sweep
from qa.training.sweep import Outcome

TRIAL = """
import pathlib, sys, time
from qa.training.interruption import deferred_signals
with deferred_signals() as signals:
    print("training", file=sys.stderr, flush=True)
    deadline = time.monotonic() + 30
    while not signals and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.5)  # the rest of a step
    pathlib.Path("checkpoint").write_text(str(signals))
"""
SWEEP = f"""
import signal, sys
from qa.training.sweep import run_trial
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    run_trial([sys.executable, "-c", {TRIAL!r}])
except KeyboardInterrupt as interruption:
    sys.exit(128 + interruption.number)
"""


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM)],
    ids=["ctrl-c", "kill", "group"],
)
def test_a_signal_waits_for_the_trials_checkpoint(tmp_path, send, number):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", SWEEP], stderr=subprocess.PIPE, **options) as process:
        assert process.stderr.readline() == b"training\n"
        send(process.pid, number)
        assert process.wait(60) == 128 + number
        assert (tmp_path / "checkpoint").read_text() == str([int(number)])


def test_a_repeated_flag_reaches_the_trials(monkeypatch):
    flags, given = absl_flags.FlagValues(), []
    sweep.define(flags)
    absl_flags.DEFINE_multi_string("several", None, "", flags)
    words = ["--several=a,b", "--several=c d", "--preset=conv", "--filter_widths=2,3", "--nobatch_norm"]
    flags(["sweep", "--run_dir=x", "--hidden=8", "--vary=hidden=4", *words])
    outcome = Outcome({}, [1.0], 0)
    monkeypatch.setattr(sweep, "sweep", lambda trials, seeds, common, folder: given.extend(common) or [outcome])
    sweep.run(flags)
    assert sorted(given) == sorted(words)
