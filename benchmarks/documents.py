"""The figures in docs/documents.md: how well, how fast and in how much memory documents are searched.

Usage: python -m benchmarks.documents [accuracy] [formats] [speed] [--data_dir=DIR] [--questions=N]

`formats` needs pandoc and LibreOffice, which write the HTML, Word and PDF files.
"""

import argparse
import html
import multiprocessing
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import qa
from qa.metrics import evaluate
from qa.preprocess.sources import Sources
from qa.preprocess.squad import Example, read_scorable
from scripts.articles import Article, read_articles, summary

PARTS = ("accuracy", "formats", "speed")


def write_texts(folder: Path, articles: Iterable[Article]) -> Path:
    folder.mkdir(parents=True)
    for article in articles:
        (folder / f"{article.name}.txt").write_text(article.text, encoding="utf-8")
    return folder


def report(name: str, reader: qa.Reader, folder: Path, examples: Sequence[Example]) -> None:
    with qa.Documents(folder, cache_dir=folder.parent / "cache") as documents:
        assert not documents.problems, documents.problems
        answers = [reader.search(example.question, documents, 1)[0] for example in examples]
    print(f"{name}: {summary(examples, answers)}", flush=True)
    for found in True, False:
        part = [(e, a) for e, a in zip(examples, answers, strict=True) if a.found == found]
        if part:
            f1 = evaluate([e for e, _ in part], {e.id: a.text for e, a in part})["f1"]
            print(f"    where found is {found}: {f1:.1f} F1")


def accuracy(reader: qa.Reader, scratch: Path, dev: list[Article], train: list[Article], asked: list[Example]) -> None:
    given = reader.answer_many((example.question, example.context) for example in asked)
    f1 = evaluate(asked, {example.id: answer.text for example, answer in zip(asked, given, strict=True)})["f1"]
    print(f"Given the right paragraph: {f1:.1f} F1")
    report("Dev's articles as text", reader, write_texts(scratch / "dev", dev), asked)
    report("The train articles alone", reader, write_texts(scratch / "train", train), asked)
    kept = [Article(article.title, article.paragraphs[::2]) for article in dev]
    present = {paragraph for article in kept for paragraph in article.paragraphs}
    removed = [example for example in asked if " ".join(example.context.split()) not in present]
    report("Dev's articles without the question's paragraph", reader, write_texts(scratch / "halved", kept), removed)


def formats(reader: qa.Reader, scratch: Path, dev: list[Article], asked: list[Example]) -> None:
    folders = {kind: scratch / kind for kind in ("html", "docx", "pdf")}
    for folder in folders.values():
        folder.mkdir()
    for article in dev:
        source = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in article.paragraphs)
        for kind in "html", "docx":
            title = f"--metadata=title:{article.title.replace('_', ' ')}"
            command = ["pandoc", "--from=html", "--standalone", title, "-o", folders[kind] / f"{article.name}.{kind}"]
            subprocess.run(command, input=source.encode(), check=True)
    office = ["soffice", f"-env:UserInstallation={(scratch / 'office').as_uri()}", "--headless", "--convert-to", "pdf"]
    subprocess.run([*office, "--outdir", folders["pdf"], *folders["docx"].iterdir()], check=True, capture_output=True)
    for kind, folder in {"txt": write_texts(scratch / "txt", dev), **folders}.items():
        report(f"Dev's articles as .{kind}", reader, folder, asked)


def index_once(folder: Path) -> str:
    """Runs in a process of its own, so that the peak memory is the indexing's."""
    began = time.perf_counter()
    with qa.Documents(folder, cache_dir=folder.parent / "cache") as documents:
        seconds = time.perf_counter() - began
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        return f"{len(documents):,} passages in {seconds:.2f} s and {peak / 1024:.0f} MB"


def speed(reader: qa.Reader, scratch: Path, articles: list[Article], asked: list[Example]) -> None:
    jobs: dict[str, Callable[[Example], object]] = {"One passage": lambda e: reader.answer(e.question, e.context)}
    for copies in 1, 10:
        folder = scratch / f"copies-{copies}"
        for copy in range(copies):
            # Passages with equal text are read only once, which would flatter the larger collection.
            marked = [Article(a.title, [f"{text} [{copy}]" for text in a.paragraphs]) for a in articles]
            write_texts(folder / str(copy), marked)
        time.sleep(2)  # the times of newer files are not trusted
        for stage in "Indexing", "Opening again":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(f"{stage}: {pool.submit(index_once, folder).result()}", flush=True)
        documents = qa.Documents(folder, cache_dir=scratch / "cache")
        jobs[f"{len(documents):,} passages"] = lambda e, documents=documents: reader.search(e.question, documents)

    for name, job in jobs.items():
        for example in asked[-30:]:
            job(example)
        seconds, began = [], time.process_time()
        for example in asked[:500]:
            start = time.perf_counter()
            job(example)
            seconds.append(time.perf_counter() - start)
        mean, cpu = 1000 * statistics.mean(seconds), 1000 * (time.process_time() - began) / len(seconds)
        print(f"{name}: {mean:.1f} ms a question (median {1000 * statistics.median(seconds):.1f}, CPU {cpu:.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"Any of {', '.join(PARTS)}.")
    parser.add_argument("--data_dir", help="Where SQuAD is, or is downloaded.")
    parser.add_argument("--questions", type=int, help="Ask a random sample of dev's questions.")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    sources = Sources(data_dir=options.data_dir)
    dev, train = (list(read_articles(path).values()) for path in (sources.dev_path(), sources.training_path()))
    examples = read_scorable(sources.dev_path())
    asked = random.Random(0).sample(examples, len(examples))[: options.questions]
    reader = qa.load()
    with tempfile.TemporaryDirectory() as scratch:
        if "accuracy" in options.parts:
            accuracy(reader, Path(scratch), dev, train, asked)
        if "formats" in options.parts:
            formats(reader, Path(scratch), dev, asked)
        if "speed" in options.parts:
            speed(reader, Path(scratch), dev + train, asked)


if __name__ == "__main__":
    main()
