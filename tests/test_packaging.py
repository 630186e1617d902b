import shutil
import zipfile

from support import ROOT, SAMPLE_TEST, finish, start_python

SUM_WITH_A_KERNEL = """
import numpy as np
from qa.kernels.gather_kernel import forward
print(forward(np.float32([[1], [2]]), np.int32([[[1, 1, 0]]])).item())
"""


def test_the_wheel_runs_beside_a_users_own_preprocess(tmp_path):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    for folder in "qa", "preprocess":
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "setup.py", "pyproject.toml", "README.md", "LICENSE", "NOTICE":
        shutil.copy(ROOT / name, source)
    pip = "-m", "pip", "--isolated", "--quiet", "--disable-pip-version-check"
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    finish(start_python(*pip, "wheel", *offline, source, cwd=tmp_path, BIDAF_ANSWERING_ONLY="1"))
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size <= 50_000_000
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()} - {"qa"}
        (information,) = tops
        assert "Requires-Dist: tensorflow<" not in archive.read(f"{information}/METADATA").decode()
    finish(start_python(*pip, "install", *offline, f"--target={site}", wheel))

    work.mkdir()
    (work / "preprocess.py").write_text("MINE = True\n")
    (work / "program.py").write_text(f"""
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "numba", "scipy", "onnx"]))
import preprocess, qa, qa.preprocess.tokens
from qa.commands import main
assert preprocess.MINE and qa.preprocess.tokens.__file__.startswith({str(site)!r})
print(qa.load().answer("Who rang the bell?", "At noon, Ada rang the bell.").text)
assert not main(["predict", {str(SAMPLE_TEST)!r}, "answers.json"])
assert not main(["evaluate", {str(SAMPLE_TEST)!r}, "answers.json"])
assert not main(["bundle", "--out=bundle"])
""")
    out, _ = finish(start_python("program.py", cwd=work, PYTHONPATH=str(site)))
    assert out.startswith('Ada\n{"exact_match"')
    assert (work / "bundle" / "NOTICE").read_bytes() == (ROOT / "NOTICE").read_bytes()


def test_kernels_compile_where_no_cache_can_be_written():
    program = """
from numba.core import caching
caching.CacheImpl._locator_classes.clear()  # as with a read-only install and home
"""
    assert finish(start_python("-c", program + SUM_WITH_A_KERNEL))[0] == "5.0\n"


def test_compiled_kernels_are_cached_outside_an_install(tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    shutil.copytree(ROOT / "qa", site / "qa", ignore=shutil.ignore_patterns("__pycache__", "bundled"))
    installed = set(site.rglob("*"))
    program = SUM_WITH_A_KERNEL + "import numba; assert not numba.config.CACHE_DIR"
    folders = {"PYTHONPATH": str(site), "HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    assert finish(start_python("-B", "-c", program, cwd=tmp_path, **folders))[0] == "5.0\n"
    assert set(site.rglob("*")) == installed
    assert list(home.glob("**/bidaf/cache/kernels/**/*.nbc"))
