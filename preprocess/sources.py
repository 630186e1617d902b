"""Where datasets and word vectors come from, and where they are kept."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from .downloads import SQUAD, fetch
from .files import PathLike, as_paths, default_folder
from .vectors import Vectors, load_vectors

BUNDLED = Path(str(resources.files("qa"))) / "bundled" / "model"
_DEFAULT_DATASET = "squad1.1"


class Sources(NamedTuple):
    """Where a run's data comes from. A training or dev file may be `squad1.1`, the default, or `squad2.0`."""

    train_file: PathLike | Sequence[PathLike] | None = None
    validation_file: PathLike | None = None
    dev_file: PathLike | None = None
    init_from: PathLike | None = None
    data_dir: PathLike | None = None
    cache_dir: PathLike | None = None

    def folder(self, name: str) -> Path:
        """The folder for `data`, `glove` or `cache`."""
        chosen = self.cache_dir if name == "cache" else self.data_dir
        return Path(chosen).expanduser() if chosen else default_folder(name)

    def training_paths(self) -> list[PathLike]:
        return [self._path(file, "train") for file in self._training_files()]

    def training_path(self) -> PathLike:
        """The training file, where there is only one."""
        (path,) = self.training_paths()
        return path

    def has_dev(self) -> bool:
        """Whether a dev file was given, or comes with an official training file."""
        return bool(self.dev_file or self._official_dataset())

    def dev_path(self) -> PathLike:
        return self._path(self.dev_file or self._official_dataset() or _DEFAULT_DATASET, "dev")

    def vectors(self, name: str) -> Vectors:
        source = str(BUNDLED / "vectors.safetensors") if name == "bundled" else name
        return load_vectors(source, self.folder("glove"), self.folder("cache"))

    def _training_files(self) -> list[PathLike]:
        return as_paths(self.train_file or _DEFAULT_DATASET)

    def _official_dataset(self) -> str | None:
        """The latest one that is trained on."""
        return max((name for name in SQUAD if name in self._training_files()), default=None)

    def _path(self, file: PathLike, part: str) -> PathLike:
        if isinstance(file, str) and file in SQUAD:
            return fetch([getattr(SQUAD[file], part)], self.folder("data"))
        return file
