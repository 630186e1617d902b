"""Where datasets and word vectors come from, and where they are kept."""

from importlib import resources
from pathlib import Path
from typing import NamedTuple

from .downloads import SQUAD_DEV, SQUAD_TRAIN, fetch
from .files import PathLike, default_folder
from .vectors import Vectors, load_vectors

BUNDLED = Path(str(resources.files("qa"))) / "bundled" / "model"


class Sources(NamedTuple):
    """Where a run's data comes from. With no `train_file`, it is the official SQuAD."""

    train_file: PathLike | None = None
    validation_file: PathLike | None = None
    dev_file: PathLike | None = None
    init_from: PathLike | None = None
    data_dir: PathLike | None = None
    cache_dir: PathLike | None = None

    def folder(self, name: str) -> Path:
        """The folder for `data`, `glove` or `cache`."""
        chosen = self.cache_dir if name == "cache" else self.data_dir
        return Path(chosen).expanduser() if chosen else default_folder(name)

    def training_path(self) -> PathLike:
        return self.train_file or fetch(SQUAD_TRAIN, self.folder("data"))

    def dev_path(self) -> PathLike:
        return self.dev_file or fetch(SQUAD_DEV, self.folder("data"))

    def vectors(self, name: str) -> Vectors:
        source = str(BUNDLED / "vectors.safetensors") if name == "bundled" else name
        return load_vectors(source, self.folder("glove"), self.folder("cache"))
