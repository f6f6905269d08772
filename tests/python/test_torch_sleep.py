# SPDX-License-Identifier: MIT
"""Sleep groups. Without a GPU, tensors are made over memory from the group's allocator."""

from __future__ import annotations

import copy
import ctypes
import errno
import gc
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from gputopo.torch import SleepGroup  # noqa: E402

MIB = 1 << 20


def weights(group, count=MIB):
    """Returns random bf16 values in the group, and a copy on the host."""
    values = torch.randn(count, dtype=torch.bfloat16)
    if torch.cuda.device_count():
        with group:
            return values.cuda(), values
    with group:
        allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
        address = allocate(group._allocator[0])(values.nbytes, 0, None)
    memory = (ctypes.c_char * values.nbytes).from_address(address)
    return torch.frombuffer(memory, dtype=values.dtype).copy_(values), values


def test_tensors_come_back_at_their_addresses():
    group = SleepGroup("weights")
    tensor, values = weights(group)
    address = tensor.data_ptr()
    group.sleep()
    assert group.is_asleep
    assert group.stats.bytes_asleep == group.stats.bytes >= values.nbytes
    assert group.stats.bytes_downloaded < group.stats.bytes * 0.75 or tensor.is_cuda
    assert "'weights'" in repr(group)
    group.wake()
    assert (tensor.data_ptr(), group.stats.host_bytes) == (address, 0)
    assert tensor.cpu().equal(values)
    assert tensor in group
    assert values not in group


def test_a_kept_copy_is_not_saved_again():
    group = SleepGroup("weights", keep_copy=True)
    tensor, values = weights(group, 8 * MIB)
    for changed in (16 * MIB, 0, 8 * MIB):
        group.sleep()
        assert group.stats.bytes_saved == changed
        group.wake()
        assert tensor.cpu().equal(values)
        if not changed:
            tensor[-1] = values[-1] = 100
    group.drop_copy()
    assert group.stats.host_bytes == 0


def test_a_swap_that_discards():
    cache, model = SleepGroup("cache"), SleepGroup("model")
    (keys, _), (tensor, values) = weights(cache), weights(model)
    model.sleep()
    cache.swap(model, discard=True)
    assert (cache.is_asleep, model.is_asleep) == (True, False)
    assert tensor.cpu().equal(values)
    model.swap(cache)
    assert not keys.any()
    with pytest.raises(OSError, match="two different"):
        cache.swap(cache)
    assert not keys.any()


def test_a_refused_sleep_loses_nothing_and_a_folder_takes_the_rest(tmp_path):
    small = SleepGroup("small", host_limit="1MiB")
    tensor, values = weights(small, 6 * MIB)
    with pytest.raises(OSError, match="give a folder") as raised:
        small.sleep()
    assert raised.value.errno == errno.ENOMEM
    assert tensor.cpu().equal(values)

    spilled = SleepGroup("spilled", host_limit=0, folder=tmp_path)
    tensor, values = weights(spilled, 6 * MIB)
    spilled.sleep()
    assert (spilled.stats.host_bytes, spilled.stats.file_bytes) == (0, 12 * MIB)
    assert not list(tmp_path.iterdir())
    spilled.wake()
    assert tensor.cpu().equal(values)
    with pytest.raises(FileNotFoundError, match="missing"):
        SleepGroup("other", folder=tmp_path / "missing")


def test_a_sleeping_tensor_refuses_work():
    group = SleepGroup("weights")
    tensor, values = weights(group, 64)
    layer = torch.nn.Linear(8, 8, bias=False)
    layer.weight = torch.nn.Parameter(tensor.view(8, 8))
    row, outside = tensor[8:16], torch.ones_like(tensor)
    group.sleep()
    for use in (
        lambda: outside + tensor,
        lambda: torch.cat([outside, row]),
        lambda: layer(outside[:8]),
        lambda: layer.weight.data.sum(),
        lambda: layer.state_dict()["weight"].cpu(),
        lambda: torch.save(tensor, io.BytesIO()),
        lambda: copy.deepcopy(layer),
        lambda: tensor.__cuda_array_interface__,
        tensor.tolist,
        tensor.untyped_storage,
        group.__enter__,
    ):
        with pytest.raises(RuntimeError, match=r"'weights'.* asleep; wake it first"):
            use()
    assert "asleep" in f"{layer.weight!r} {tensor}"
    assert (layer.weight.shape, len(row), outside.sum()) == ((8, 8), 8, 64)
    assert isinstance(layer.weight, torch.nn.Parameter)
    layer.zero_grad()
    group.wake()
    assert (type(layer.weight), type(row)) == (torch.nn.Parameter, torch.Tensor)
    assert layer.weight.flatten().cpu().equal(values)
    for _ in range(2):
        row = tensor[:8]
        group.sleep()
        with pytest.raises(RuntimeError, match="asleep"):
            row.sum()
        group.wake()
    torch.utils.swap_tensors(row, outside)
    assert outside in group


def test_an_open_block_forbids_sleep_and_leaves_autograd_as_it_was():
    group = SleepGroup("weights")
    with group, pytest.raises(RuntimeError, match="with block is open"):
        group.sleep()
    assert torch._C._is_multithreading_enabled()
    group.sleep()


def test_groups_that_are_gone_make_room_for_others():
    for _ in range(300):
        SleepGroup("short-lived")
        gc.collect(0)


def test_sleep_frees_the_memory_and_what_was_cached(gpu):
    group = SleepGroup("weights")
    with group:
        kept, gone = (torch.ones(256 * MIB, dtype=torch.uint8, device=gpu) for _ in range(2))
    del gone
    group.sleep()
    assert group.stats.bytes == kept.nbytes
    group.wake()
    del kept
    torch.cuda.empty_cache()
    assert group.stats.bytes == 0


def test_blocks_nest_and_hold_gradients_and_threads_that_they_start(gpu):
    def make():
        return torch.ones(8, device=gpu)

    outer, inner = SleepGroup("outer"), SleepGroup("inner")
    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as later:
        earlier.submit(make).result()
        with outer:
            first = make().requires_grad_()
            with inner:
                second = make()
                with outer:
                    third = make()
            (first * 2).sum().backward()
            strangers, childs = earlier.submit(make).result(), later.submit(make).result()
        afterwards = later.submit(make).result()
    tensors = (first, first.grad, third, childs, second, strangers, afterwards, make())
    assert [each in outer for each in tensors] == [True] * 4 + [False] * 4
    assert [each in inner for each in tensors] == [False] * 4 + [True] + [False] * 3


def test_threads_use_one_group_at_once(gpu):
    group, barrier = SleepGroup("shared"), threading.Barrier(3, timeout=60)

    def make(value):
        with group:
            barrier.wait()
            return torch.full((MIB,), value, device=gpu)

    with ThreadPoolExecutor(3) as threads:
        tensors = list(threads.map(make, range(3)))
    group.sleep()
    group.wake()
    assert all(each in group and each.eq(value).all() for value, each in enumerate(tensors))


def test_graphs_sleep_with_their_group(gpu):
    group, graphs = SleepGroup("model"), [torch.cuda.CUDAGraph() for _ in range(2)]
    with group:
        layer, x = (
            torch.nn.Linear(512, 512, device=gpu).requires_grad_(False),
            torch.randn(8, 512).to(gpu),
        )
        expected = layer(layer(x)).cpu()
        with torch.cuda.graph(graphs[0]):
            middle = layer(x + 1 - 1 + 0 * x) * 0 + layer(x)
        with torch.cuda.graph(graphs[1], pool=graphs[0].pool()):
            y = layer(middle)
        later = [torch.ones_like(x) for _ in range(8)]
    assert all(each in group for each in (middle, y, *later))
    for _ in range(2):
        group.sleep()
        with pytest.raises(RuntimeError, match="asleep"):
            graphs[0].replay()
        # The workspace of cuBLAS must still be there.
        other = torch.ones(512, 512, device=gpu)
        assert torch.addmm(other[0], other @ other, other).min() > 0
        group.wake()
        y.zero_()
        for graph in graphs:
            graph.replay()
        assert y.cpu().equal(expected)
        assert all(each.eq(1).all() for each in later)


def test_training_that_sleeps_at_each_step_has_the_same_losses(gpu):
    def train(naps):
        group, losses = SleepGroup("trainer", keep_copy=True), []
        torch.manual_seed(0)
        with group:
            layer, x = torch.nn.Linear(256, 256, device=gpu), torch.randn(32, 256, device=gpu)
            optimizer = torch.optim.AdamW(layer.parameters())
        for _ in range(20):
            with group:
                optimizer.zero_grad()
                losses.append(layer(x).square().mean())
                losses[-1].backward()
                optimizer.step()
                losses[-1] = losses[-1].item()
            if naps:
                group.sleep()
                group.wake()
        assert optimizer.state[layer.weight]["exp_avg"] in group
        assert group.stats.bytes <= 16 * MIB
        return losses

    assert train(naps=True) == train(naps=False)


def test_freeing_the_copy_does_not_spoil_a_capture(gpu):
    group, graph = SleepGroup("model"), torch.cuda.CUDAGraph()
    with group:
        x = torch.randn(512 * MIB, device=gpu)
    group.sleep()
    group.wake()
    with torch.cuda.graph(graph):
        y = x[:8] * 2
        threading.Event().wait(0.1)
        for refused in (group.sleep, group.__enter__):
            with pytest.raises(RuntimeError, match="captur"):
                refused()
    graph.replay()
    assert y.equal(x[:8] * 2)


def test_expandable_segments_and_an_exit_while_asleep(gpu, run_script):
    script = """
        import torch, gputopo.torch
        outside, group = torch.ones(1 << 20, device="cuda"), gputopo.torch.SleepGroup("weights")
        with group:
            inside = torch.randn(1 << 28, device="cuda")
        total = inside.sum().item()
        group.sleep()
        group.wake()
        assert inside in group and inside.sum().item() == total
        group.sleep()
    """
    assert not run_script(script, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True").stderr


def test_a_pretrained_model_is_loaded_into_the_group(gpu, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
    )
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    group, tokens = SleepGroup("weights"), torch.arange(8, device=gpu)[None]
    with group:
        model = transformers.LlamaForCausalLM.from_pretrained(tmp_path, device_map=gpu)
    assert all(each in group for each in model.parameters())
    expected = model(tokens).logits
    group.sleep()
    group.wake()
    assert model(tokens).logits.equal(expected)


def test_the_manuals_example_runs(run_script):
    manual = Path(__file__).parents[2] / "docs" / "sleep.md"
    run_script(
        manual.read_text().split("```python\n")[1].split("```")[0] + "assert weights.is_asleep"
    )
