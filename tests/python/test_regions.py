# SPDX-License-Identifier: MIT
"""Regions and their views."""

from __future__ import annotations

import errno
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import gputopo
from gputopo import _core
from gputopo._queue import own_queue

MIB = 1 << 20


@pytest.fixture
def small_budget() -> Iterator[None]:
    device = gputopo.device()
    before, device.budget = device.budget, "8MiB"
    yield
    device.budget = before


def test_region_larger_than_the_budget_is_swept(small_budget: None) -> None:
    region = gputopo.Region((16, MIB // 2), np.int32)
    for row in range(16):
        with region.acquire(slice(row, row + 1), "w") as view:
            gputopo.copy(view, np.full(view.shape, row, np.int32))
    for row in [*range(16)] * 2:
        with region.acquire(slice(row, row + 1)) as view:
            assert (gputopo.download(view) == row).all()
    with region.acquire(host=True) as view:
        assert np.array_equal(np.asarray(view)[:, -1], np.arange(16))
    assert region.stats()["evictions"] > 0
    assert region.stats()["prefetches_issued"] > 0
    with pytest.raises(OSError, match="budget") as caught:
        region.acquire()
    assert caught.value.errno == errno.ENOSPC


def test_released_and_read_only_views_refuse() -> None:
    region = gputopo.Region(4)
    with region.acquire() as view, pytest.raises(ValueError, match="read-only"):
        gputopo.copy(view, np.ones(4))
    with pytest.raises(ValueError, match="released"):
        gputopo.download(view)
    with pytest.raises(ValueError, match="mode"):
        region.acquire(mode="x")


def test_array_that_outlives_its_view_keeps_the_memory() -> None:
    region = gputopo.Region(MIB, np.uint8)
    with region.acquire(mode="rw", device="cpu") as view:
        array = np.asarray(view)
        array[:] = 5
    with region.acquire(host=True) as view:
        on_host = np.asarray(view)
        assert (on_host == 5).all()
    region.acquire(mode="rw", host=True).release()
    with region.acquire(device="cpu") as view:
        array = np.asarray(view)
    del region, view
    gc.collect()
    assert (array == 5).all()
    assert (on_host == 5).all()


KEYS = [np.s_[2:9, 3:7, 1:5], np.s_[4], np.s_[..., 1:3], np.s_[:4, -1], np.s_[1, 2, 3], np.s_[:]]


@pytest.mark.parametrize("order", ["C", "F"])
def test_indexing_is_numpys(order: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(gputopo._region, "_SLAB", 400)
    region, model = gputopo.Region((10, 9, 8), tile=(4, 5, 3), order=order), np.zeros((10, 9, 8))
    for key in (*KEYS, np.s_[5:2], np.s_[1, 2, 3, ...], np.s_[np.array(2), -20:20]):
        region[key] = model[key] = np.random.default_rng(0).random(model[key].shape)
        region[0, :, 0] = model[0, :, 0] = 7
        assert np.array_equal(region[key], model[key])
        assert np.array_equal(region[...], model)
        assert type(region[key]) is type(model[key])
    assert np.array_equal(region, model)
    masks = (False, True, np.True_, (0, np.array(True)))
    for key in (10, np.s_[::2], (0, 0, 0, 0), None, [1], np.array([1]), 1.0, (..., ...), *masks):
        with pytest.raises(IndexError):
            region[key]
        with pytest.raises(IndexError):
            region[key] = 7
    plain = gputopo.Region.wrap(np.asarray(model, order=order))
    rows, columns = (np.s_[2:4], np.s_[..., 2:4])[:: 1 if order == "C" else -1]
    assert np.array_equal(plain[rows], model[rows])
    with plain.acquire(rows, device="cpu") as view:
        assert np.array_equal(view, model[rows])
    with pytest.raises(IndexError, match="give the region a tile"):
        plain[columns]


@pytest.mark.parametrize("host", [False, True])
def test_boxes_are_read_with_halos_and_written(host: bool) -> None:
    model = np.arange(720.0).reshape(10, 9, 8)
    array = model.copy()
    region = gputopo.Region.wrap(array, tile=(5, 9, 4))
    for key in KEYS:
        with region.acquire(key, "rw", host=host) as view:
            assert np.array_equal(gputopo.download(view), model[key])
            model[key] *= -1
            gputopo.copy(view, model[key])
    with region.acquire(np.s_[0:3, 4:6, 5:8], halo=(1, 2, 1), host=host) as view:
        assert np.array_equal(gputopo.download(view), model[0:4, 2:8, 4:8])
        assert np.array_equal(gputopo.download(view)[view.interior], model[0:3, 4:6, 5:8])
    region.flush()
    assert np.array_equal(array, model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "?", "U2", [("a", "u1"), ("b", "f8")]])
def test_assignment_converts_and_refuses_as_numpy_does(dtype: Any) -> None:
    def outcome(array: Any, key: Any, value: Any) -> Any:
        try:
            array[key] = value
        except (ValueError, TypeError, OverflowError):
            return "refused"
        return array[...].tolist()

    values = [7, -1, 300, 2.9, np.int64(300), np.float32(2.5), 1j, "abc", (1, 2), [1, 2, 3]]
    values += [np.arange(3), np.ones((1, 1, 3)), np.ones((2, 1)), np.ones(2), np.array(300), None]
    for key in (0, (1, 2), np.s_[:], np.s_[1, 2, ...]):
        for value in values:
            ours = outcome(gputopo.Region((2, 3), dtype, tile=2), key, value)
            assert repr(ours) == repr(outcome(np.zeros((2, 3), dtype), key, value)), (key, value)


def test_value_that_overlaps_the_region_is_read_first() -> None:
    array = np.arange(1 << 21)
    expected, wrapped = np.concatenate([array[:1], array[:-1]]), gputopo.Region.wrap(array)
    plain = gputopo.Region(array.shape, array.dtype)
    plain[:] = array
    with plain.acquire(host=True) as view:
        shared = np.frombuffer(memoryview(np.asarray(view)), array.dtype)
    for region, source in ((wrapped, array), (plain, shared)):
        region[1:] = source[:-1]
        assert np.array_equal(region[:], expected)


def test_views_whose_rows_interleave_are_copied_unless_they_overlap() -> None:
    array = np.arange(64.0).reshape(8, 8)
    region, model = gputopo.Region.wrap(array, tile=8), array.copy()
    with region.acquire(np.s_[:4, :2], host=True) as source:
        with region.acquire(np.s_[:4, 2:4], "rw", host=True) as beside:
            gputopo.copy(beside, source)
        over = region.acquire(np.s_[3:7, 1:3], "rw", host=True)
        with over, pytest.raises(ValueError, match="overlap"):
            gputopo.copy(over, source)
    model[:4, 2:4] = model[:4, :2]
    assert np.array_equal(array, model)


def test_copy_is_put_back_though_an_array_over_it_is_left() -> None:
    region = gputopo.Region((8, 8), tile=4)
    with region.acquire(np.s_[2:6, 2:6], "rw", device="cpu") as view:
        array = np.asarray(view)
        array += 1
    region.flush()
    assert region[:].sum() == 16
    region[:] = 5
    del view, array
    assert (region[:] == 5).all()


@pytest.mark.parametrize("count", [1, 3, 30, 4097])
def test_tiny_region_in_a_file_works(tmp_path: Path, count: int) -> None:
    region = gputopo.Region.open(tmp_path / "file", count, "u1", write=True)
    region[-1] = 1
    region.flush()
    assert (tmp_path / "file").read_bytes() == bytes(count - 1) + b"\1"


def test_file_for_update_can_be_required_to_exist(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError):
        gputopo.Region.open(tmp_path / "file", 4, write=True, create=False)
    assert not (tmp_path / "file").exists()
    np.ones(4).tofile(tmp_path / "file")
    assert gputopo.Region.open(tmp_path / "file", 4, write=True, create=False)[:].all()


def test_region_in_a_file_is_saved_and_restored(tmp_path: Path) -> None:
    path, saved, model = tmp_path / "array.npy", tmp_path / "saved", np.arange(3e5).reshape(600, -1)
    np.save(path, model)
    offset = np.load(path, "r").offset
    region = gputopo.Region.open(path, model.shape, offset=offset, write=True, tile=(100, 0))
    with region.acquire(np.s_[50:250], "w") as view:
        model[50:250] = 1
        gputopo.copy(view, model[50:250])
    checkpoint = region.checkpoint(saved)
    region[:] = 2
    checkpoint.wait()
    assert np.array_equal(np.fromfile(saved), model.ravel())
    for other in gputopo.Region((500, 600)), gputopo.Region(model.shape, "int64"):
        with pytest.raises(OSError, match="holds 600 x 500 of float64"):
            other.restore(saved)
    region.restore(saved)
    region.flush()
    assert np.array_equal(np.load(path), model)
    with pytest.raises(OSError, match="read-only"):
        gputopo.Region.open(saved, model.shape)[0] = 1
    with pytest.raises(OSError) as caught:
        gputopo.Region.open(saved, model.size + 1)
    assert caught.value.errno == errno.ERANGE
    with pytest.raises(FileNotFoundError):
        region.restore(tmp_path / "absent")


ENDINGS = {
    "plainly": "work()",
    "by sys.exit()": "work(); sys.exit(0)",
    "with a view held": "work(); held = region.acquire(0, 'rw', host=True)",
    "in a cycle": "work(); cycle = [region, array]; cycle.append(cycle); del region, array, cycle",
    "in an earlier exit handler": "later.append(work)",
    "with a flush in an exit handler": "later += work, lambda: region.flush()",
    "beside a daemon thread": "work(); threading.Thread(target=read_on, daemon=True).start()",
    "on a forked process's thread": "child = multiprocessing.get_context('fork').Process(\n"
    "target=lambda: threading.Timer(0.1, work).start()); child.start(); child.join()",
    "in a pool": "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(work)",
    "in a forked process": "child = multiprocessing.get_context('fork').Process(target=work)\n"
    "child.start(); child.join(); sys.exit(child.exitcode)",
}
PROGRAM = """
import atexit, multiprocessing, sys, threading
later = []
atexit.register(lambda: [function() for function in later])
import gputopo, numpy

def work():
    global region, array, wrapped
    region = gputopo.Region.open(sys.argv[1], (400, 600), write=True, tile=(100, 200))
    wrapped = gputopo.Region.wrap(numpy.memmap(sys.argv[3], float, "w+", shape=(400, 600)))
    with wrapped.acquire(mode="w") as view:
        gputopo.copy(view, numpy.ones(view.shape))
    with region.acquire(slice(100), "w") as view:
        gputopo.copy(view, numpy.ones(view.shape))
    with region.acquire(slice(100, 400), "rw", device="cpu") as view:
        array = numpy.asarray(view)
        array += 1
    region.checkpoint(sys.argv[2])

def read_on():
    while True:
        region[0]
"""


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_loses_nothing(run_script: Callable[..., Any], tmp_path: Path, ending: str) -> None:
    paths = [tmp_path / name for name in ("region", "checkpoint", "wrapped")]
    assert run_script(PROGRAM + ENDINGS[ending], *paths).stderr == ""
    assert [np.fromfile(path).sum() for path in paths] == [400 * 600] * 3


def test_exit_finishes_a_restore_that_ctrl_c_has_left(
    run_script: Callable[..., Any], tmp_path: Path
) -> None:
    script = """
        import gputopo, pytest, signal, sys, threading, time
        restore, main = gputopo._core.region_restore, threading.get_ident()

        def interrupt_and_restore(*arguments):
            time.sleep(0.1)
            signal.pthread_kill(main, signal.SIGINT)
            time.sleep(0.3)
            restore(*arguments)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        gputopo._core.region_restore = interrupt_and_restore
        with pytest.raises(KeyboardInterrupt):
            gputopo.Region.open(sys.argv[1], 1000, write=True).restore(sys.argv[2])
    """
    np.ones(1000).tofile(tmp_path / "saved")
    run_script(script, tmp_path / "field", tmp_path / "saved")
    assert np.fromfile(tmp_path / "field").all()


def test_exit_names_the_file_that_is_incomplete(
    run_script: Callable[..., Any], tmp_path: Path
) -> None:
    script = """
        import gputopo, resource, sys
        region = gputopo.Region.open(sys.argv[1], 1 << 20, write=True)
        region[:] = 1
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    """
    assert str(tmp_path / "field") in run_script(script, tmp_path / "field").stderr


def test_ctrl_c_leaves_no_view_held(run_script: Callable[..., Any], tmp_path: Path) -> None:
    if sys.version_info < (3, 10):
        pytest.skip("before 3.10, Python itself can skip the end of a with block on Ctrl-C")
    script = """
        import gputopo, numpy, random, signal, sys
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        region = gputopo.Region.open(sys.argv[1], (8, 8), write=True, tile=4)
        for trial in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.002))
                while True:
                    with region.acquire(slice(2, 6), "rw", device="cpu") as view:
                        numpy.asarray(view)[...] += 1
            except KeyboardInterrupt:
                # The traceback still has the frames that were interrupted.
                region.flush()
    """
    run_script(script, tmp_path / "field")


@pytest.mark.parametrize("again", ["view.release()", "del view", "pass"])
def test_release_that_failed_is_tried_again(
    run_script: Callable[..., Any], tmp_path: Path, again: str
) -> None:
    script = f"""
        import gputopo, numpy, pytest, resource, sys
        gputopo.configure(region_host_budget="8M", region_chunk="1M")
        region = gputopo.Region.open(sys.argv[1], (32, 1 << 20), "u1", write=True)
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20, limit[1]))
        with pytest.raises(OSError):
            for row in range(0, 32, 2):
                with region.acquire(slice(row, row + 2), "w", host=True) as view:
                    numpy.asarray(view)[:] = 1
                    written = row + 2
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        {again}
        region.flush()
        assert numpy.fromfile(sys.argv[1], "u1").sum() == written << 20
    """
    run_script(script, tmp_path / "field")


def test_packed_region_moves_fewer_bytes(small_budget: None, tmp_path: Path) -> None:
    normal = np.random.default_rng(0).standard_normal((8, MIB), np.float32)
    weights = (normal.view(np.uint32) >> 16).astype(np.uint16)
    weights.tofile(tmp_path / "weights")
    own = gputopo.Region(weights.shape, np.uint16, packed=True)
    own[...] = weights
    wrapped = gputopo.Region.wrap(weights, packed=True)
    stored = gputopo.Region.open(tmp_path / "weights", weights.shape, np.uint16, packed=True)
    for region in (own, wrapped, stored):
        for row in range(8):
            with region.acquire(slice(row, row + 1)) as view:
                assert np.array_equal(gputopo.download(view)[0], weights[row])
        stats = region.stats()
        assert stats["bytes_packed"] == weights.nbytes
        assert stats["packed_size"] < 0.72 * weights.nbytes
        assert stats["bytes_saved_uploading"] > 0.28 * weights.nbytes
        assert np.array_equal(region[...], weights)


def test_call_with_views_holds_them_only_for_the_call(small_budget: None) -> None:
    region, queue = gputopo.Region(16 * MIB, np.uint8), own_queue(gputopo.device()).handle
    made = []

    def part(offset: int, length: int) -> Any:
        return _core.Range(
            region._handle, offset, length, _core.READ, lambda at: made.append(at) or at
        )

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        return _core.call_with_views(queue, True, function, arguments)

    first, second = part(0, 100), part(100, 100)
    for _ in range(2):
        assert call(lambda a, text, b: (b - a, text), first, "plain", second) == (100, "plain")
    assert len(made) == 2
    with pytest.raises(OSError, match="holds a view"):
        call(lambda _: region.acquire(slice(1), "w", host=True), first)
    with pytest.raises(OSError, match="budget"):
        call(print, first, part(0, 16 * MIB))
    region[0] = 1
