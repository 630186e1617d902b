"""The comparisons. Contestants take turns within each round, and each figure is a median over rounds."""

import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import data
from benchmarks.setups import Files, Setup
from benchmarks.workers import Job, Worker
from qa.config import Config, changed
from qa.metrics import evaluate
from qa.preprocess.squad import read_scorable, write_predictions
from qa.presets import preset
from qa.training.plan import Plan

Rounds = dict[Setup, list[tuple[float, Any]]]
PLAIN = Setup("plain")
_SHARED_MEMORY_TOKENS = 50_000  # a peer can keep 8 GB after a larger batch, so then only one is alive at a time


class Bench:
    def __init__(self, files: Files, rounds: int, precisions: Sequence[str], scratch: Path) -> None:
        self.files, self.rounds, self.precisions, self.scratch = files, rounds, precisions, scratch
        self.ours = Setup("ours", precisions[-1])
        self.default_torch = [Setup("torch", precision) for precision in precisions]
        self.tuned_torch = [Setup("torch", p, True, replicas) for p in precisions for replicas in (False, True)]
        self.on_onnx = [Setup("onnx", p, replicas=replicas) for p in ("float32", "int8") for replicas in (False, True)]
        self.field = [self.ours, *self.default_torch, *self.tuned_torch]
        self.dev = read_scorable(files.dev)
        self.pairs = [(example.question, example.context) for example in self.dev]
        self._workers: dict[Setup, Worker] = {}

    @functools.cached_property
    def trained(self) -> Path:
        """A short run of `filtered`. Whether a model answers in int8 depends on its having learned something."""
        files, folder = self.files, self.scratch / "trained"  # a kept run would not match other files, or newer code
        flags = f"--train_file={files.train}", f"--vectors={files.vectors}", f"--cache_dir={files.cache}"
        settings = "--preset=filtered", "--max_context=700", "--max_steps=500", f"--run_dir={folder}"
        subprocess.run([sys.executable, "train.py", *settings, *flags], check=True, stdout=subprocess.DEVNULL)
        return folder

    def race(self, setups: Sequence[Setup], job: Job, *arguments: Any) -> Rounds:
        workers = []
        for setup in setups:
            if job is jobs.predict and setup.framework == "ours":  # in a process that has never loaded TensorFlow
                setup = setup._replace(framework="our reader")
            if setup not in self._workers:
                self._workers[setup] = Worker(setup)
            workers.append(self._workers[setup])
            workers[-1].prepare(job, *arguments)
        turns = [[worker.time(number) for worker in workers] for number in range(self.rounds)]
        return dict(zip(setups, map(list, zip(*turns, strict=True)), strict=True))

    def dismiss(self, keep: Sequence[Setup] = ()) -> None:
        for setup in self._workers.keys() - set(keep):
            self._workers.pop(setup).close()

    def against_torch(self, case: str, figures: dict[Setup, float], unit: str) -> None:
        for group in self.default_torch, self.tuned_torch, self.on_onnx[:2], self.on_onnx[2:]:
            if group[0] not in figures:
                continue
            peer = (max if unit.endswith("/s") else min)(group, key=figures.__getitem__)
            row(case, figures[self.ours], str(peer), figures[peer], unit)

    def epoch_mix(self, config: Config, count: int) -> list[np.ndarray]:
        """Batches at evenly spaced quantiles of one epoch's lengths."""
        dataset = data(self.files)[0]
        plan = Plan(config, dataset, np.ones(len(dataset.examples), bool))
        batches = sorted(
            (w for _, w in islice(plan.batches(0), plan.steps_per_epoch)), key=lambda w: w["length"].mean()
        )
        return [batches[int((index + 0.5) * len(batches) / count)] for index in range(count)]

    def dealt(self, items: Sequence[Any], size: int | None = None) -> list[list[Any]]:
        """Different items for each round: its share of all of them, or `size` spread evenly over them."""
        if size is not None:
            items = [items[index] for index in np.linspace(0, len(items) - 1, size * self.rounds, dtype=int)]
            return [list(items[number :: self.rounds]) for number in range(self.rounds)]
        return [[items[index] for index in part] for part in np.array_split(range(len(items)), self.rounds)]


def row(case: str, ours: float, peer: str, theirs: float, unit: str) -> None:
    ratio = ours / theirs if unit.endswith("/s") else theirs / ours
    print(f"| {case} | {ours:.4g} {unit} | {peer} | {theirs:.4g} | {ratio:.2f}x |", flush=True)


def note(case: str, figure: str) -> None:
    print(f"| {case} | {figure} | | | |", flush=True)


def rates(rounds: Rounds, amount: float) -> dict[Setup, float]:
    return {setup: amount / median(seconds for seconds, _ in turns) for setup, turns in rounds.items()}


def latencies(rounds: Rounds, percentile: int) -> dict[Setup, float]:
    calls = {setup: np.concatenate([result[1] for _, result in turns]) for setup, turns in rounds.items()}
    return {setup: 1000 * np.percentile(seconds, percentile) for setup, seconds in calls.items()}


def _race_training(bench: Bench, case: str, config: Config, batches: list[np.ndarray]) -> float:
    """Each side in its faster type, and then both in float32, as on a CPU without bfloat16. Returns our rate."""
    speeds = {}
    for precision in bench.precisions:  # one type at a time, because a peer can keep 7 GB
        bench.dismiss()
        field = [Setup("ours", precision), *(peer for peer in bench.field[1:] if peer.precision == precision)]
        speeds |= rates(bench.race(field, jobs.train, bench.files, config, batches), sum(map(len, batches)))
    bench.against_torch(case, speeds, "examples/s")
    if bench.ours != Setup("ours"):
        for group in bench.default_torch, bench.tuned_torch:
            peer = max((setup for setup in group if setup.precision == "float32"), key=speeds.__getitem__)
            row(f"{case} in float32", speeds[Setup("ours")], str(peer), speeds[peer], "examples/s")
    return speeds[bench.ours]


def training(bench: Bench) -> None:
    config = preset("filtered")
    batches = bench.epoch_mix(config, 6)
    ours = _race_training(bench, "Training `filtered`", config, batches)

    # Multiply-adds a token, as the paper writes the model; training does three products of each size.
    d, width = config.hidden, data(bench.files)[1].width
    encoder, modelling = 8 * d * (width + d), 8 * d * 9 * d
    windows = np.concatenate(batches)
    flop = 6 * ((encoder + modelling) * windows["length"] + encoder * windows["question_length"]).mean()
    for setup, peak in rates(bench.race(bench.default_torch, jobs.multiply, 2048, 4), 8 * 2048**3).items():
        share = f"training reaches {ours * flop / peak:.0%}, counting the paper's arithmetic"
        note(f"Matrix products, {setup.precision}", f"{peak / 1e9:.0f} GFLOP/s; {share}")

    bench.dismiss(keep=[bench.ours])
    stock = [Setup("keras", precision) for precision in bench.precisions]
    rounds = bench.race([bench.ours, *stock], jobs.train, bench.files, config, batches)
    speeds = {setup: median(examples / seconds for seconds, examples in turns) for setup, turns in rounds.items()}
    peer = max(stock, key=speeds.__getitem__)
    row("Training `filtered`", speeds[bench.ours], f"stock {peer}, padded to 605/100", speeds[peer], "examples/s")


def conv(bench: Bench) -> None:
    config = preset("conv")
    _race_training(bench, "Training `conv`", config, bench.epoch_mix(config, 12))


def prediction(bench: Bench) -> None:
    rounds = bench.race(bench.field + bench.on_onnx, jobs.predict, bench.trained, bench.dealt(bench.pairs), 10**9)
    bench.against_torch("Predicting dev", rates(rounds, len(bench.pairs) / bench.rounds), "questions/s")


def latency(bench: Bench) -> None:
    rounds = bench.race(bench.field + bench.on_onnx, jobs.predict, bench.trained, bench.dealt(bench.pairs, 200), 1)
    bench.against_torch("One question, median", latencies(rounds, 50), "ms")
    bench.against_torch("One question, 99th percentile", latencies(rounds, 99), "ms")


def shapes(bench: Bench) -> None:
    """Short and long passages, in small and large batches, against the fastest PyTorch set-up for each."""
    config, corpus = preset("filtered", max_context=700), data(bench.files)[0].corpus
    text = " ".join(dict.fromkeys(context for _, context in bench.pairs)).split()
    words = cycle([word for word in text if word.isascii() and word.isalpha()])
    for tokens in 30, 700:
        bench.dismiss()  # workers keep the memory that they have used, and long batches need it
        for size in 1, 32, 150:
            steps = max(1, 10_000 // (tokens * size + 100))
            windows = np.resize(np.concatenate(bench.epoch_mix(config, 1)), size)
            windows["length"], windows["start"], windows["end"] = tokens, 3, 5
            windows["first"] = np.minimum(windows["first"], max(0, len(corpus.ids) - tokens))
            questions = bench.dealt([question for question, _ in bench.pairs], size * steps)
            pairs = [[(question, " ".join(islice(words, tokens))) for question in part] for part in questions]
            for task, unit, job in [
                (
                    "Training",
                    "examples/s",
                    (jobs.train, bench.files, changed(config, batch_size=size), [windows] * steps),
                ),
                ("Predicting", "questions/s", (jobs.predict, bench.trained, pairs, size)),
            ]:
                contests = _contests(bench, job, size * steps, one_by_one=tokens * size > _SHARED_MEMORY_TOKENS)
                ours, peer, theirs = min(contests, key=lambda contest: contest[0] / contest[2])
                row(f"{task}, {size} x {tokens} tokens", ours, str(peer), theirs, unit)
    bench.dismiss()


def _contests(
    bench: Bench, job: tuple[Any, ...], amount: int, one_by_one: bool
) -> Iterator[tuple[float, Setup, float]]:
    """Each peer and its rate, after ours in the same race."""
    for peers in [[peer] for peer in bench.field[1:]] if one_by_one else [bench.field[1:]]:
        if one_by_one:
            bench.dismiss(keep=[bench.ours, bench.ours._replace(framework="our reader")])
        speeds = rates(bench.race([bench.ours, *peers], *job), amount)
        yield from ((speeds[bench.ours], peer, speeds[peer]) for peer in peers)


def bundled(bench: Bench) -> None:
    """Each reader answers all of dev. DistilBERT takes its faster use of the cores for each job."""
    by_core, together = Setup("bert", "int8", replicas=True), Setup("bert", "int8")
    ours = {"Bundled reader": Setup("our reader"), "With `--noreread`": Setup("our skimmer")}
    whole = bench.race([*ours.values(), by_core], jobs.predict, None, bench.dealt(bench.pairs), 10**9)
    singly = bench.race([*ours.values(), by_core, together], jobs.predict, None, bench.dealt(bench.pairs, 100), 1)
    speeds, times = rates(whole, len(bench.pairs) / bench.rounds), latencies(singly, 50)
    name = "DistilBERT, int8 on ONNX Runtime"
    for reader, setup in ours.items():
        row(f"{reader}, dev", speeds[setup], name, speeds[by_core], "questions/s")
        row(f"{reader}, one question", times[setup], name, min(times[by_core], times[together]), "ms")
    for reader, setup in (ours | {name: by_core}).items():
        answers = zip((e.id for e in bench.dev), sum((result[0] for _, result in whole[setup]), []), strict=True)
        note(f"{reader}, on dev", "{exact_match:.1f} EM, {f1:.1f} F1".format(**evaluate(bench.dev, dict(answers))))


def preprocessing(bench: Bench) -> None:
    parts = []
    for number, examples in enumerate(bench.dealt(data(bench.files)[0].examples)):
        parts.append(bench.scratch / f"part{number}.jsonl")
        with open(parts[-1], "w") as file:
            for e in examples:
                answers = [{"text": gold.text, "answer_start": gold.start} for gold in e.answers]
                print(
                    json.dumps({"id": e.id, "question": e.question, "context": e.context, "answers": answers}),
                    file=file,
                )
    speeds = rates(bench.race([bench.ours, PLAIN], jobs.preprocess, parts), len(examples))
    row("Preprocessing train, cold", speeds[bench.ours], "NLTK loop", speeds[PLAIN], "examples/s")


def glove(bench: Bench) -> None:
    rounds = bench.race([bench.ours, PLAIN], jobs.vectors, bench.files)
    plain = median(seconds for seconds, _ in rounds[PLAIN])
    row("Loading GloVe, cold", median(both - again for both, again in rounds[bench.ours]), "line by line", plain, "s")
    row("Loading GloVe, again", median(again for _, again in rounds[bench.ours]), "line by line", plain, "s")


def scoring(bench: Bench) -> None:
    # About two thirds right, like a BiDAF's. The rest run on into the passage.
    answers = {e.id: e.answers[-1].text + ("" if i % 3 else f" {e.context[:20]}") for i, e in enumerate(bench.dev)}
    write_predictions(path := bench.scratch / "predictions.json", answers)
    scripts = "evaluate.py", "benchmarks/plain_evaluate.py"
    ours, plain = _process_seconds(5 * bench.rounds, lambda _: ([script, bench.files.dev, path] for script in scripts))
    row("`evaluate.py`, whole process", ours, "direct implementation", plain, "s")


def startup(bench: Bench) -> None:
    files = bench.files
    first_step = (
        "import os, qa; qa.tune_process(); from qa.training.tensorflow_step import TensorFlowStepper as S; "
        "apply = S.apply; S.apply = lambda *a: (apply(*a), os._exit(0)); exec(open('train.py').read())"
    )
    flags = (
        "--preset=filtered",
        f"--train_file={files.train}",
        f"--vectors={files.vectors}",
        f"--cache_dir={files.cache}",
    )
    first_answer = "import os, sys; from qa.commands import main; os._exit(main(sys.argv[1:]))"

    def commands(number: int) -> Iterator[list[Any]]:
        yield ["-c", "import os, tensorflow; os._exit(0)"]
        yield ["-c", first_step, *flags, f"--run_dir={bench.scratch / f'run{number}'}"]
        yield ["-c", first_answer, "ask", f"--question={bench.pairs[0][0]}", f"--context={bench.pairs[0][1]}"]

    data(files)  # fills the caches
    floor, *starts = _process_seconds(bench.rounds, commands)
    for name, seconds in zip(("first training step", "first answer"), starts, strict=True):
        share = f"{seconds / floor:.2f} times its time"
        print(f"| Start-up to the {name} | {seconds:.3g} s | `import tensorflow` | {floor:.3g} | {share} |")


def _process_seconds(rounds: int, commands: Callable[[int], Iterator[list[Any]]]) -> np.ndarray:
    def seconds(command: list[Any]) -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - started

    return np.median([[seconds(command) for command in commands(number)] for number in range(rounds)], axis=0)


CASES = (training, conv, prediction, latency, shapes, bundled, preprocessing, glove, scoring, startup)
