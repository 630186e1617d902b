import os
import re
from pathlib import Path

from setuptools import find_packages, setup

ANSWERING = [
    "absl-py>=2.1",
    "lxml>=6",
    "markdown-it-py>=4",
    "msgspec>=0.19",
    "numpy>=2",
    "onnxruntime>=1.23",
    "packaging",
    "platformdirs",
    "pypdfium2>=5",
    "PyStemmer>=3",
    "python-docx>=1.2",
    "regex",
    "requests>=2.30",
    "safetensors>=0.8",
    "tokenizers>=0.23,<1",  # 1.0 has another interface, and transformers needs 0.x
    "tqdm",
    "w3lib>=2.6",
    "xxhash>=3",
]
TRAINING = [
    "filelock>=3.15",
    "huggingface_hub>=1",
    "keras>=3.16,<4",
    "llvmlite",
    "numba>=0.62",
    "onnx>=1.17",
    "scipy>=1.13",
    "tensorboard>=2.20",
    "tensorflow>=2.22,<3",
    "tf2onnx>=1.17",
]

setup(
    name="bidaf",
    version=re.findall(r'__version__ = "(.*)"', Path("qa/__init__.py").read_text(encoding="utf-8"))[0],
    description="Extractive question answering on SQuAD with BiDAF, fast on a CPU",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    keywords=["question answering", "SQuAD", "BiDAF"],
    classifiers=["Programming Language :: Python :: 3", "Topic :: Text Processing :: Linguistic", "Typing :: Typed"],
    python_requires=">=3.14",
    # The top-level preprocess/ installs as qa.preprocess, so that it cannot clash with a user's preprocess.py.
    # In a clone, the link qa/preprocess does the same.
    packages=sorted({*find_packages(include=["qa*"]), "qa.preprocess"}),
    package_dir={"qa": "qa", "qa.preprocess": "preprocess"},
    package_data={"qa": ["py.typed", "bundled/*", "bundled/model/*", "analysis/templates/*"]},
    entry_points={"console_scripts": ["bidaf = qa.commands:main"]},
    # An extra can only add to a plain install, and a plain install has to train.
    install_requires=ANSWERING if os.environ.get("BIDAF_ANSWERING_ONLY") == "1" else ANSWERING + TRAINING,
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22,<3; sys_platform == 'linux'"],
        "parquet": ["pyarrow"],
        "report": ["jinja2", "matplotlib"],
        "test": ["hypothesis", "jax", "jinja2", "matplotlib", "mypy", "pyarrow", "pytest", "pytest-xdist", "ruff"]
        + ["nltk", "setuptools>=70.1"],  # a reference tokeniser, and building the wheel with no network
        "bench": ["nltk", "torch>=2.16", "transformers"],
    },
)
