# SPDX-License-Identifier: MIT
"""An offloaded model at work: trained over, changed, saved, compiled and quantized."""

from __future__ import annotations

import copy
import gc
import os
import shutil
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import pytest

torch = pytest.importorskip("torch")

from test_torch_offload import (  # noqa: E402
    MODES,
    WIDE,
    both,
    from_file,
    layers,
    pager_of,
    size_of,
    uploaded_by,
)
from torch import nn  # noqa: E402

from gputopo.torch import offload, save_file, to  # noqa: E402
from gputopo.torch._offload import undo_offload  # noqa: E402
from gputopo.torch._report import offload_report  # noqa: E402
from gputopo.torch._weight import Weight  # noqa: E402


def language_model(kind: str = "Llama", dtype: Any = torch.bfloat16, **options: Any) -> Any:
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": WIDE, "intermediate_size": 3 * WIDE, "num_hidden_layers": 6}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    settings = {**sizes, **heads, "vocab_size": 500, "attn_implementation": "eager", **options}
    torch.manual_seed(0)
    config = getattr(transformers, kind + "Config")(**settings)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def adapt(model: Any, kind: str = "LoraConfig", **options: Any) -> Any:
    peft = pytest.importorskip("peft")
    torch.manual_seed(1)
    return peft.get_peft_model(model, getattr(peft, kind)(task_type="CAUSAL_LM", **options))


def some_ids(device: str) -> Any:
    return torch.arange(24, device=device).view(2, 12) * 7


def gradients(model: Any, ids: Any) -> dict[str, Any]:
    model.train().zero_grad()
    model(input_ids=ids, labels=ids).loss.backward()
    return {name: each.grad for name, each in model.named_parameters() if each.requires_grad}


def assert_equal(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    assert list(ours) == list(theirs)
    assert ours
    assert [name for name in ours if not torch.equal(ours[name].cpu(), theirs[name].cpu())] == []


def offloaded_share(model: Any) -> float:
    return sum(p.nbytes for p in model.parameters() if isinstance(p, Weight)) / size_of(model)


@pytest.mark.parametrize("packed", [True, False])
def test_bf16_runs_from_the_device_in_four_fifths(device: str, packed: bool) -> None:
    whole = layers(256 if device == "cpu" else 64).bfloat16()
    small = offload(copy.deepcopy(whole), size_of(whole) * 4 // 5, device, packed=packed)
    x = torch.randn(2, WIDE, device=device).bfloat16()
    with torch.no_grad():
        assert torch.equal(small(x), whole.to(device)(x))
        assert (uploaded_by(small, lambda: small(x)) == 0) == packed
    report = offload_report(small)
    assert (report.on_host < 0.75 * report.offloaded) == packed
    assert 0.6 * report.offloaded < report.on_device <= report.budget - report.ordinary
    assert report.ordinary + report.offloaded == size_of(whole)
    assert "on device" in str(report)


@pytest.mark.parametrize("host_share", [0.5, 0.85])
def test_files_are_packed_if_the_host_then_holds_them(
    device: str, tmp_path: Path, host_share: float
) -> None:
    model = layers(128).bfloat16()
    nbytes, x = size_of(model), torch.randn(2, WIDE, device=device).bfloat16()
    options = {"budget": nbytes // 2, "host_budget": int(nbytes * host_share)}
    from_file(model, model.state_dict(), tmp_path, device, **options)(x)
    report = offload_report(model)
    assert report.packed_size / report.offloaded == pytest.approx(
        0.7 if host_share > 0.7 else 1, abs=0.05
    )


LORA = {"target_modules": "all-linear", "init_lora_weights": False}


@pytest.mark.parametrize(
    ("peft_is_first", "checkpoints", "kind", "options"),
    [
        (True, False, "LoraConfig", LORA),
        (False, True, "LoraConfig", LORA),
        (True, True, "LoraConfig", {"use_dora": True, "init_lora_weights": False}),
        (False, False, "LoraConfig", {"use_dora": True, "modules_to_save": ["lm_head"]}),
        (False, False, "LoraConfig", {"init_lora_weights": "olora"}),
        (False, False, "LoraConfig", {**LORA, "target_modules": ["embed_tokens"]}),
        (False, False, "IA3Config", {}),
        (False, False, "PromptTuningConfig", {"num_virtual_tokens": 3}),
    ],
)
def test_adapters_get_the_gradients_of_the_resident_model(
    device: str, peft_is_first: bool, checkpoints: bool, kind: str, options: dict[str, Any]
) -> None:
    if peft_is_first:
        whole, small = both(adapt(language_model(), kind, **options), device, 0.6)
    else:
        whole, small = (adapt(m, kind, **options) for m in both(language_model(), device, 0.6))
    for model in (whole, small) if checkpoints else ():
        model.gradient_checkpointing_enable()
    assert_equal(gradients(small, some_ids(device)), gradients(whole, some_ids(device)))
    assert not any(isinstance(p, Weight) and p.requires_grad for p in small.parameters())
    assert offloaded_share(small) > 0.7


@pytest.mark.parametrize("checkpoints", [False, True])
def test_backward_pass_is_fetched_ahead(device: str, checkpoints: bool) -> None:
    small = offload(adapt(language_model(num_hidden_layers=8)), 20 * WIDE * WIDE * 4, device)
    if checkpoints:
        small.gradient_checkpointing_enable()
    for _ in range(4):
        before = offload_report(small)
        gradients(small, some_ids(device))
    after = offload_report(small)
    # A host that is ahead of its GPU finds no room to prefetch into, and so demands some chunks.
    most = (after.prefetches - before.prefetches) / (3 if device == "cpu" else 0.5)
    assert after.misses - before.misses < most


def test_autocast_keeps_no_copies_of_the_weights(device: str) -> None:
    whole, small = both(layers().requires_grad_(False), device)
    x, results, saved = torch.randn(3, 2, WIDE, device=device, requires_grad=True), [], []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    for model in (whole, small):
        saved.clear()
        with hooks, torch.autocast(x.device.type, torch.bfloat16):
            y = model(x.transpose(0, 1))
        results.append((y, *torch.autograd.grad(y.sum(), x)))
    assert all(map(torch.equal, *results))
    assert max((t.nbytes for t in saved if not isinstance(t, Weight)), default=0) <= x.nbytes


def test_trainer_trains_and_saves_an_adapter(device: str, tmp_path: Path) -> None:
    transformers = pytest.importorskip("transformers")
    models = [adapt(each, **LORA) for each in both(language_model(), device, 0.6)]
    data = [{"input_ids": row, "labels": row} for row in some_ids("cpu")]
    settings = {"max_steps": 2, "save_steps": 2, "gradient_checkpointing": True, "bf16": True}
    for model in models:
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=device == "cpu", **settings)
        transformers.Trainer(model, arguments, train_dataset=data).train()
    assert_equal(*(model.state_dict() for model in models))
    assert offloaded_share(models[1]) > 0.7


def test_optimizer_from_before_still_trains_the_adapter(device: str) -> None:
    model = layers().requires_grad_(False)
    optimizer = torch.optim.SGD(model[3].requires_grad_().parameters(), 1)
    before = model[3].weight.detach().clone()
    offload(model, size_of(model) // 2, device)(torch.ones(WIDE, device=device)).sum().backward()
    optimizer.step()
    assert torch.equal(model[3].weight.cpu(), before - model[3].weight.grad.cpu())


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}])
def test_the_weights_themselves_can_be_trained(device: str, options: dict[str, bool]) -> None:
    models, x = both(layers(16), device), torch.randn(4, WIDE, device=device)
    for model in models:
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        for _ in range(2):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
    assert_equal(*(model.state_dict() for model in models))
    assert offloaded_share(models[1]) > 0.9


@pytest.mark.parametrize("is_in_file", [False, True])
def test_weights_change_in_place(device: str, tmp_path: Path, is_in_file: bool) -> None:
    whole, small = both(layers(), device)
    if is_in_file:
        from_file(small, whole.state_dict(), tmp_path, device, budget=size_of(whole) // 2)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    x, other = torch.randn(2, WIDE, device=device), torch.randn(WIDE, WIDE, device=device)
    for model in (whole, small):
        state, old = model.state_dict(), model[7].weight.data
        with torch.no_grad():
            model[0].weight.mul_(2)
            model[1].weight[:, 3] = 1
            model[2].weight[5:9].t().zero_()
            torch.add(other, model[4].weight, out=model[3].weight)
            torch._foreach_neg_([model[4].weight[:, ::2], model[4].weight[:, 1::2]])
        model[5].weight.data += other
        model[6].load_state_dict({"weight": other.cpu().double()}, strict=False)
        model[7].weight.data = other.clone()
        model[8].weight.data = old
        assert torch.equal(state["0.weight"], model[0].weight)
        del state
        model[9].weight.data = other / 2
    assert_equal(small.state_dict(), whole.state_dict())
    with torch.no_grad():
        assert all(torch.equal(small(x), whole(x)) for _ in range(6))
    assert offloaded_share(small) > 0.9
    assert {path: path.read_bytes() for path in files} == files


def test_new_data_takes_no_more_host_memory(device: str) -> None:
    small = both(layers(), device)[1]
    regions = pager_of(small).regions()
    small[0].weight.data = torch.ones(WIDE, WIDE, device=device)
    assert pager_of(small).regions() == regions


def test_changed_weights_are_packed_again(device: str) -> None:
    whole, small = both(layers(256 if device == "cpu" else 64).bfloat16(), device, 0.8)
    x = torch.randn(2, WIDE, device=device).bfloat16()
    small.load_state_dict({name: -value for name, value in whole.state_dict().items()})
    with torch.no_grad():
        assert [uploaded_by(small, lambda: small(x)) for _ in range(7)][-1] == 0
    assert offload_report(small).on_host < 0.75 * size_of(whole)


@pytest.mark.parametrize("is_safe", [False, True])
def test_adapter_is_merged(device: str, is_safe: bool) -> None:
    models = [adapt(each, **LORA) for each in both(language_model(), device, 0.6)]
    whole, small = (each.merge_and_unload(safe_merge=is_safe) for each in models)
    assert_equal(small.state_dict(), whole.state_dict())
    assert offloaded_share(small) > 0.9


@pytest.mark.parametrize(
    ("kind", "options"), [("Llama", {"tie_word_embeddings": True}), ("Mixtral", {})]
)
def test_save_pretrained_writes_the_same_files(
    device: str, tmp_path: Path, kind: str, options: dict[str, Any]
) -> None:
    files = []
    for number, model in enumerate(both(language_model(kind, **options), device, 0.6)):
        model.save_pretrained(tmp_path / str(number), max_shard_size=size_of(model) // 3)
        files.append({path.name: path.read_bytes() for path in (tmp_path / str(number)).iterdir()})
    assert sorted(files[0]) == sorted(files[1])
    assert [name for name in files[0] if files[0][name] != files[1][name]] == []


def test_model_is_saved_over_the_files_that_it_streams_from(device: str, tmp_path: Path) -> None:
    whole, small = language_model().to(device), language_model()
    nbytes = size_of(whole)
    whole.save_pretrained(tmp_path, max_shard_size=nbytes // 3)
    offload(small, nbytes // 2, device, checkpoint=tmp_path, host_budget=nbytes // 4)
    for model in (whole, small):
        model.lm_head.weight.data.neg_()
    small.save_pretrained(tmp_path, max_shard_size=nbytes // 4)
    small.save_pretrained(tmp_path, max_shard_size=nbytes // 3)
    assert_equal(type(whole).from_pretrained(tmp_path).state_dict(), whole.state_dict())
    offload(small, nbytes // 2, host_budget=nbytes // 2)
    assert_equal(small.state_dict(), whole.state_dict())


@pytest.mark.parametrize("is_back_on_device", [False, True])
def test_undoing_gives_an_ordinary_model(device: str, is_back_on_device: bool) -> None:
    model = nn.Sequential(*layers(), nn.BatchNorm1d(WIDE))
    model[1].weight = model[0].weight
    model[2].weight = nn.Parameter(model[2].weight.detach().T, requires_grad=False)
    whole, small = both(model, device)
    pager, target = weakref.ref(pager_of(small)), device if is_back_on_device else "cpu"
    assert undo_offload(small, target) is small
    assert pager() is None
    assert_equal(small.state_dict(), whole.state_dict())
    assert {(type(p), str(p.device)) for p in small.parameters()} == {(nn.Parameter, target)}
    assert small[1].weight is small[0].weight
    assert (small[2].weight.requires_grad, small[2].weight.stride()) == (False, (1, WIDE))
    assert not any("_apply" in vars(module) for module in small.modules())


def test_to_converts_or_moves_the_model(device: str) -> None:
    model = nn.Sequential(nn.BatchNorm1d(WIDE), *layers()).eval()
    model[2].weight = model[1].weight
    whole, small = both(model, device)
    weight, x = small[1].weight, torch.randn(2, WIDE, device=device).bfloat16()
    assert small.to(device)[1].weight is weight
    assert torch.equal(small.bfloat16()(x), whole.bfloat16()(x))
    assert offloaded_share(small) > 0.9
    twin = copy.deepcopy(small)
    assert_equal(small.cpu().state_dict(), whole.state_dict())
    # PyTorch itself unties weights that go to the meta device.
    assert small[2].weight is small[1].weight
    small.to("meta")
    assert offloaded_share(small) == 0
    assert offloaded_share(twin.to(device)) > 0.9
    assert torch.equal(twin(x), whole(x))


@pytest.mark.parametrize("is_in_file", [False, True])
def test_model_gets_another_budget(device: str, tmp_path: Path, is_in_file: bool) -> None:
    whole, small = both(layers(128), device)
    x, nbytes = torch.randn(2, WIDE, device=device), size_of(whole)
    if is_in_file:
        from_file(small, whole.state_dict(), tmp_path, device, budget=nbytes // 2)
    weight = small[0].weight
    for share in (0.7, 0.05, 2, 0.3):
        offload(small, int(share * nbytes))
        assert small[0].weight is weight
        with torch.no_grad():
            assert torch.equal(small(x), whole(x))
        report = offload_report(small)
        assert 0.5 < (report.on_device + report.ordinary) / nbytes / min(share, 1) <= 1
        assert bool(report.read_from_files) == (is_in_file and share in (0.7, 0.05))
    with pytest.raises(OSError, match="too small"):
        offload(small, 1000)
    assert offload_report(small).budget == report.budget
    assert torch.equal(small(x), whole(x))


def test_models_share_a_budget(device: str) -> None:
    wholes, x = (
        [layers(48).to(device), layers(48)[::-1].to(device)],
        torch.ones(WIDE, device=device),
    )
    first, second = smalls = copy.deepcopy(wholes)
    budget = size_of(first) * 5 // 4
    offload(first, budget // 2, device)
    assert offload(smalls, budget, device) is smalls
    with torch.no_grad():
        for small, whole in zip(smalls, wholes):
            assert torch.equal(small(x), whole(x))
        # The one that is in use comes to have the budget.
        assert 0 in (uploaded_by(first, lambda: first(x)) for _ in range(30))
    report = offload_report(smalls)
    assert report.on_device + report.ordinary <= report.budget == budget
    offload(second, budget // 2)
    assert (offload_report(first).budget, offload_report(second).budget) == (budget, budget // 2)
    with pytest.raises(TypeError, match="a list of them"):
        offload([first, "second"], budget)


def test_automatic_budget_follows_the_free_memory(device: str, monkeypatch: Any) -> None:
    assert offloaded_share(offload(layers(), "auto", device)) == 0
    model = layers()
    monkeypatch.setattr("gputopo.torch._offload._free_memory", lambda _: size_of(model) // 2)
    assert 0.2 < offload_report(offload(model, "Auto", device)).budget / size_of(model) < 0.7


@pytest.mark.parametrize("mode", MODES)
def test_embedding_need_not_fit(device: str, mode: Any) -> None:
    rows = 64 * WIDE
    model = nn.ModuleList([nn.Embedding(rows, WIDE), nn.EmbeddingBag(rows, WIDE, padding_idx=5)])
    whole, small = both(model, device, 1 / 16)
    with mode():
        for count in (2, 3000):
            ids = torch.randint(rows, (count, 2), device=device)
            ids[0] = torch.tensor([5, rows - 1])
            assert all(torch.equal(ours(ids), theirs(ids)) for ours, theirs in zip(small, whole))
        assert uploaded_by(small, lambda: small[0](ids[:2])) == 0
        for wrong in (-1, rows):
            with pytest.raises(IndexError, match="out of range"):
                small[0](torch.tensor([wrong], device=device))
    assert offload_report(small).largest_copy == 0


def test_head_that_is_tied_to_such_an_embedding_is_copied(device: str) -> None:
    whole, small = both(
        language_model(vocab_size=100 * WIDE, tie_word_embeddings=True), device, 0.3
    )
    with torch.no_grad():
        assert torch.equal(small(some_ids(device)).logits, whole(some_ids(device)).logits)
    assert offload_report(small).largest_copy == whole.lm_head.weight.nbytes


@pytest.mark.parametrize("name", ["Int8WeightOnlyConfig", "Int8DynamicActivationInt8WeightConfig"])
def test_torchao_weights_are_offloaded(device: str, name: str) -> None:
    quantization = pytest.importorskip("torchao.quantization")
    whole = layers(64).to(device, torch.bfloat16)
    quantization.quantize_(whole, getattr(quantization, name)())
    small = offload(copy.deepcopy(whole).cpu(), 32 * WIDE * WIDE, device)
    x = torch.randn(32, WIDE, device=device).bfloat16()
    assert offload_report(small).offloaded >= 64 * WIDE * WIDE
    for mode in MODES:
        with mode():
            assert torch.equal(small(x), whole(x))
    assert torch.equal(undo_offload(small.to(device), device)(x), whole(x))
    assert offload_report(small).offloaded == 0


@pytest.fixture
def compiler() -> Any:
    yield "aot_eager"
    torch.compiler.reset()
    gc.collect()


def test_compiled_model_is_one_graph_that_saves_no_weight(device: str, compiler: str) -> None:
    convolutions = (nn.Conv1d(WIDE, WIDE, 3, padding=1) for _ in range(2))
    model = nn.Sequential(*layers(8), nn.Unflatten(1, (WIDE, 1)), *convolutions)
    whole, small = both(model.requires_grad_(False), device, 0.7)
    x, results, saved = torch.randn(2, WIDE, device=device, requires_grad=True), [], []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    for each in (whole, small):
        saved.clear()
        with hooks:
            y = torch.compile(each, fullgraph=True, backend=compiler)(x)
        results.append((y, *torch.autograd.grad(y.sum(), x)))
    assert all(map(torch.equal, *results))
    kept = [each for each in saved if each.is_floating_point() and not isinstance(each, Weight)]
    assert max((each.nbytes for each in kept), default=0) <= x.nbytes


def test_generate_compiles_with_a_static_cache(device: str, compiler: str) -> None:
    transformers = pytest.importorskip("transformers")
    whole, small = both(language_model(num_hidden_layers=2), device, 0.9)
    config = transformers.CompileConfig(fullgraph=True, backend=compiler, mode=None)
    config._compile_all_devices = True
    settings = {"max_new_tokens": 4, "cache_implementation": "static", "do_sample": False}
    ours = small.generate(some_ids(device), compile_config=config, **settings)
    assert hasattr(small, "_compiled_call")
    assert torch.equal(ours, whole.generate(some_ids(device), disable_compile=True, **settings))


def test_view_of_a_weight_may_cross_a_graph_break(device: str, compiler: str) -> None:
    def forward(model: Any, x: Any) -> Any:
        matrix = model[-1].weight.t()
        torch._dynamo.graph_break()
        return x @ matrix

    whole, small = both(layers(), device)
    x, compiled = torch.randn(2, WIDE, device=device), torch.compile(forward, backend=compiler)
    with torch.no_grad():
        assert torch.equal(compiled(small, x), forward(whole, x))
    for result in (compiled(small, x), forward(whole, x)):
        result.sum().backward()
    assert torch.equal(small[-1].weight.grad, whole[-1].weight.grad)


def test_function_transforms_work(device: str) -> None:
    whole, small = both(layers(), device)
    x = torch.randn(2, WIDE, device=device)
    with torch.no_grad():
        assert torch.equal(torch.vmap(small)(x), torch.vmap(whole)(x))
        assert torch.equal(small(x), whole(x))


@pytest.mark.parametrize("host_share", [0.25, 2])
def test_model_is_saved_over_its_pickle(device: str, tmp_path: Path, host_share: float) -> None:
    whole, small, path = layers(), layers(), tmp_path / "model.pt"
    torch.save(whole.state_dict(), path)
    nbytes = size_of(whole)
    offload(small, nbytes // 2, device, checkpoint=path, host_budget=int(nbytes * host_share))
    torch.save(small.state_dict(), path)
    assert_equal(small.state_dict(), whole.state_dict())
    assert_equal(torch.load(path), whole.state_dict())


def test_training_goes_on_wherever_the_weights_go(device: str) -> None:
    whole, small, nbytes = layers().to(device), layers().to(device), size_of(layers())
    x, calls = torch.randn(2, WIDE, device=device), []
    optimizers = [torch.optim.SGD(each.parameters(), 1e-4, 0.9) for each in (whole, small)]
    for model in whole, small:
        handle = model[-1].weight.register_hook(lambda gradient: gradient * 3)
    small[-1].weight.register_post_accumulate_grad_hook(lambda each: calls.append(id(each)))
    changes = [
        *(partial(offload, small, int(nbytes * share), device) for share in (0.5, 0.1, 2, 0.5)),
        lambda: small.cpu().to(device),
        partial(undo_offload, small, device),
    ]
    for change in changes:
        # The gradients add up, and the last graph is still alive.
        losses = [model(x).square().sum() for model in (whole, small)]
        torch.autograd.backward(losses)
        change()
        for optimizer in optimizers:
            optimizer.step()
        assert_equal(small.state_dict(), whole.state_dict())
    assert calls == [id(small[-1].weight)] * len(changes)
    handle.remove()
    assert not small[-1].weight._backward_hooks
    weight = offload(small, nbytes // 2, device)[-1].weight
    assert small.to("meta")[-1].weight is weight


@pytest.mark.parametrize("mode", MODES)
def test_no_ordinary_tensor_or_array_shares_a_weight(device: str, mode: Any) -> None:
    whole, small = both(layers(), device)
    with mode():
        for tensor in whole[1].weight, torch.ones(3, device=device):
            before = tensor.clone()
            with pytest.raises(RuntimeError, match="clone"):
                tensor.data = small[0].weight.data
            assert torch.equal(tensor, before)
        small[1].weight.data = small[0].weight.data
        assert torch.equal(small[1].weight, whole[0].weight)
    array = small[0].weight.detach().numpy(force=True)
    assert array.tolist() == whole[0].weight.tolist()
    assert array.flags.writeable == (device != "cpu")


def test_tensors_over_the_same_memory_stay_tied(device: str) -> None:
    whole, small, nbytes = layers().to(device), layers().to(device), size_of(layers())
    for model in whole, small:
        model[1].weight.data = model[0].weight.data
        model[2].weight.data = model[3].weight.data.T
        model[0].bias.data = model[4].weight.data[3]
    changes = [partial(offload, small, int(nbytes * share), device) for share in (0.5, 0.1, 2, 0.5)]
    for change in (*changes, partial(undo_offload, small, device)):
        change()
        for model in whole, small:
            for layer in model[0], model[2], model[4]:
                layer.weight.data.mul_(2)
        assert_equal(small.state_dict(), whole.state_dict())
    rows = torch.ones(WIDE + 1, WIDE, device=device)
    small[6].weight.data, small[7].weight.data = rows[:-1], rows[1:]
    with pytest.raises(ValueError, match=r"6\.weight and 7\.weight share memory"):
        offload(small, nbytes // 2, device)


def test_shallow_copy_of_a_layer_is_converted(device: str) -> None:
    whole, small = both(layers(), device)
    first, second = copy.copy(small[0]), copy.copy(small[1])
    assert first.half() is first
    del small
    twin = copy.deepcopy(second)
    assert second.half() is second
    nn.Sequential(twin).half()
    for layer, expected in (first, whole[0]), (second, whole[1]), (twin, whole[1]):
        assert_equal(layer.state_dict(), expected.half().state_dict())
    assert isinstance(second.weight, Weight)


def test_module_with_its_own_to_moves_under_any_default_device(device: str) -> None:
    class Own(nn.Linear):
        def to(self, *args: Any) -> Any:
            return super().to(*args)

    model = Own(2, 2)
    expected = copy.deepcopy(model.state_dict())
    with torch.device("meta"):
        assert to(model, device) is model
    assert_equal(model.state_dict(), expected)


@pytest.mark.parametrize("is_in_place", [True, False])
def test_file_that_changes_gives_no_wrong_result(
    device: str, tmp_path: Path, is_in_place: bool
) -> None:
    whole, small = (nn.Sequential(*layers(), nn.Embedding(32 * WIDE, WIDE)) for _ in range(2))
    path, other, nbytes = tmp_path / "a.safetensors", tmp_path / "b.safetensors", size_of(whole)
    save_file(whole.state_dict(), path)
    save_file({name: each + 1 for name, each in whole.state_dict().items()}, other)
    # The change gets another time, however coarse the clock is.
    os.utime(path, (0, 0))
    offload(small, nbytes // 8, device, checkpoint=path, host_budget=nbytes // 8)
    x, ids = torch.randn(2, WIDE, device=device), torch.arange(32 * WIDE, device=device)
    assert torch.equal(small[:-1](x), whole.to(device)[:-1](x))
    (shutil.copyfile if is_in_place else os.replace)(other, path)
    for use in (
        lambda model: model[:-1](x),
        lambda model: model[-1](ids),
        lambda model: model[-1](ids[:1]),
        lambda model: copy.deepcopy(model[3]).weight,
    ):
        if is_in_place:
            with pytest.raises(OSError, match="changed in place"):
                use(small)
        else:
            assert torch.equal(use(small), use(whole))
