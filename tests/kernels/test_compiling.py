"""The kernels' cache, and running without it or without a compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import event

from quimb_att import kernels
from quimb_att.kernels import compiling

SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_DISABLE_JIT", "QUIMB_NUMBA_CACHE")
PROBE = """
from .compiling import kernel
from .sizes import SIZE

@kernel
def size():
    return SIZE
"""
ASK = "from copied.probe import size; print(size(), len(size.stats.cache_hits))"
# Permissions do not stop root, so this fails numba's own trial of a folder.
NO_FOLDER = """
import tempfile
def refuse(*args, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""
FULL_DISK = """
from numba.core.caching import IndexDataCacheFile
def refuse(*args):
    raise OSError("No space left on device")
IndexDataCacheFile._save_data = refuse
"""
INTERPRETED = """
import itertools
import numpy as np
import quimb_att as att
from quimb_att import gtn

flips = np.random.default_rng(0).random((2000, 5)) < 0.1
rows = flips.cumsum(1) % 2
tn = att.BornTree.from_data(rows, seed=0).optimize(rows, seed=0)
entropy = -5 * (0.1 * np.log(0.1) + 0.9 * np.log(0.9))
assert abs(tn.nll(rows) - entropy) < 0.1
dense = abs(np.ravel(tn.to_dense())) ** 2
every = np.array(list(itertools.product((0, 1), repeat=5)))
assert np.allclose(np.exp(tn.log_prob(every)), dense / dense.sum(), atol=1e-6)
assert abs(np.diff(tn.sample(2000, seed=0)).astype(bool).mean() - 0.1) < 0.02

model = gtn.mps(5, 2, seed=0)
network = model.network(every).contract(all, output_inds=["row", "label"])
assert np.allclose(model.scores(every), network.data, atol=1e-5)
"""


def run(script, folder, **settings):
    kept = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=kept | paths | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def package(tmp_path):
    """The compiler, with one small kernel that reads another file's constant."""
    folder = tmp_path / "copied"
    folder.mkdir()
    shutil.copy(Path(kernels.__file__).with_name("compiling.py"), folder)
    (folder / "probe.py").write_text(PROBE)
    (folder / "sizes.py").write_text("SIZE = 1")
    return folder


def test_the_cache_follows_every_source(package):
    assert run(ASK, package.parent) == ["1", "0"]
    assert run(ASK, package.parent) == ["1", "1"]
    (package / "sizes.py").write_text("SIZE = 2")
    assert run(ASK, package.parent) == ["2", "0"]


@pytest.mark.parametrize(
    ("prelude", "settings"),
    [(NO_FOLDER, {}), (FULL_DISK, {}), ("", {"QUIMB_NUMBA_CACHE": "False"})],
    ids=["no folder", "full disk", "switched off"],
)
def test_kernels_run_without_a_cache(package, prelude, settings):
    assert run(prelude + ASK, package.parent, **settings) == ["1", "0"]
    assert not list(package.rglob("*.nbc"))


def test_the_package_runs_with_no_cache_folder(tmp_path):
    script = """
import numpy as np
import quimb_att.gtn
from quimb_att.kernels import tally
print(*tally(np.array([[0], [1], [1]]), np.ones(3), np.array([0, 2])))
"""
    counts = run(NO_FOLDER + script, tmp_path)
    assert counts == ["1.0", "2.0"]


def test_the_package_runs_with_no_compiler(tmp_path):
    run(INTERPRETED, tmp_path, NUMBA_DISABLE_JIT="1")


def test_a_kernel_that_may_reorder_sums_calls_no_other_compiled_function():
    """Else the process that compiles it rounds otherwise than the next one."""
    modules = [m for name, m in sys.modules.items() if "kernels.cpu." in name]
    compiled = [x for m in modules for x in vars(m).values() if hasattr(x, "py_func")]
    reordering = [kernel for kernel in compiled if kernel.targetoptions.get("fastmath")]
    assert len(reordering) > 5
    for kernel in reordering:
        function = kernel.py_func
        called = [function.__globals__.get(name) for name in function.__code__.co_names]
        for helper in (x for x in called if hasattr(x, "py_func")):
            assert helper.targetoptions.get("inline") == "always", function.__name__


def test_the_notice_passes_over_a_function_with_no_module():
    def double(x):
        return 2 * x

    double.__module__ = None
    listener, started = compiling._Notice(), {"dispatcher": numba.njit(double)}
    listener.on_start(event.Event("numba:compile", event.EventStatus.START, started))
    assert not listener.said
