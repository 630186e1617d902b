from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="bidaf",
    version="0.1.0",
    description="Extractive question answering on SQuAD with BiDAF, fast on a CPU",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    # The top-level preprocess/ installs as qa.preprocess, so that it cannot clash with a user's preprocess.py.
    # In a clone, the link qa/preprocess does the same.
    packages=sorted({*find_packages(include=["qa*"]), "qa.preprocess"}),
    package_dir={"qa": "qa", "qa.preprocess": "preprocess"},
    package_data={"qa": ["py.typed", "bundled/*", "bundled/model/*", "analysis/templates/*"]},
    entry_points={"console_scripts": ["bidaf = qa.commands:main"]},
    install_requires=[
        "absl-py>=2.1",
        "filelock>=3.15",
        "keras>=3.16,<4",
        "llvmlite",
        "msgspec>=0.19",
        "nltk>=3.10.4",
        "numba>=0.62",
        "numpy>=2",
        "onnxruntime",
        "packaging",
        "platformdirs",
        "pooch>=1.8",
        "safetensors>=0.8",
        "scipy>=1.13",
        "tensorboard>=2.20",
        "tensorflow>=2.22,<3",
        "tokenizers>=0.23,<1",  # 1.0 has another interface, and transformers needs 0.x
        "tqdm",
        "xxhash>=3",
    ],
    extras_require={
        "report": ["jinja2", "matplotlib"],
        "test": ["hypothesis", "jax", "jinja2", "matplotlib", "mypy", "pytest", "pytest-xdist", "ruff"],
        "bench": ["torch==2.13.0", "transformers"],
    },
)
