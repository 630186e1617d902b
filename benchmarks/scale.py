"""Time and peak memory on large inputs, each in a fresh process. It needs 10 GB of disk.

Usage: python -m benchmarks.scale
"""

import json
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import qa
from qa.preprocess.dataset import load_dataset
from qa.preprocess.sources import Sources
from qa.preprocess.squad import read_examples
from qa.preprocess.vectors import load_vectors


def write_copies(path: Path, copies: int) -> Path:
    """The train file several times over, with ids and passages made distinct."""
    articles = []
    for copy in range(copies):
        articles += (data := json.loads(Path(Sources().training_path()).read_bytes())["data"])
        for paragraph in (paragraph for article in data for paragraph in article["paragraphs"]):
            paragraph["context"] += f" Copy {copy}."
            for question in paragraph["qas"]:
                question["id"] += f"-{copy}"
    path.write_text(json.dumps({"data": articles}))
    return path


def write_840b(path: Path) -> Path:
    rows = [" ".join(f"{value:.5g}" for value in row) for row in np.random.default_rng(0).normal(0, 0.4, (1000, 300))]
    with open(path, "w") as file:
        file.writelines(f"{'' if n % 1000 else 'at '}w{n} {rows[n % 1000]}\n" for n in range(2_200_000))
    return path


def read_words(count: int) -> None:
    words = " ".join(dict.fromkeys(e.context for e in read_examples(Sources().training_path()))).split()
    passage = " ".join([*words[:count], "The lighthouse on Skerrow Point was built by Maud Ferrier."])
    print("  answer:", qa.load().answer("Who built the lighthouse on Skerrow Point?", passage).text)


def measured(work: Callable[..., Any], *arguments: Any) -> str:
    started = time.process_time()
    work(*arguments)
    kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return f"{time.process_time() - started:.1f} CPU seconds, {kilobytes * 1024 / 1e9:.2f} GB"


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        folder = Path(scratch)
        jobs = {
            "Preprocessing train": (load_dataset, write_copies(folder / "1.json", 1), folder),
            "Ten times train": (load_dataset, write_copies(folder / "10.json", 10), folder),
            "2.2M vectors of 300": (load_vectors, str(write_840b(folder / "840B.txt")), folder, folder),
            "One question on a million words": (read_words, 1_000_000),
        }
        for name, job in jobs.items():
            print(f"{name}: {pool.submit(measured, *job).result()}", flush=True)


if __name__ == "__main__":
    main()
