# SPDX-License-Identifier: MIT
"""offload. Outputs must be equal, bit for bit, to those of the model on the device."""

from __future__ import annotations

import copy
import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import gputopo

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from gputopo.torch import _offload, _paging, _undo, empty_weights, load_file, offload, save_file  # noqa: E402
from gputopo.torch._report import offload_report  # noqa: E402
from gputopo.torch._weight import Weight  # noqa: E402

MIB = 1 << 20
MODES = (torch.no_grad, torch.inference_mode, torch.enable_grad)
# A GPU's chunks are 32 times the CPU's, and so are the weights for it.
WIDE = 128 if gputopo.device().backend == "host" else 768


def size_of(model: Any) -> int:
    return sum(each.nbytes for each in model.parameters())


def pager_of(model: Any) -> Any:
    return next(each for each in model.parameters() if isinstance(each, Weight))._home.pager


def layers(count: int = 32, width: int = WIDE) -> Any:
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Linear(width, width) for _ in range(count))).eval()


def both(model: Any, device: str, share: float = 0.5) -> tuple[Any, Any]:
    small = offload(copy.deepcopy(model), int(size_of(model) * share), device)
    return model.to(device), small


def uploaded_by(model: Any, work: Any) -> int:
    before = offload_report(model).uploaded
    work()
    return offload_report(model).uploaded - before


@pytest.mark.parametrize("mode", MODES)
def test_outputs_are_equal_and_half_stays_resident(device: str, mode: Any) -> None:
    whole, small = both(layers(64), device)
    x = torch.randn(5, 3, WIDE, device=device)
    with mode():
        for each in (x, x.transpose(0, 1), x[0], x[0, 0]):
            assert torch.equal(small(each), whole(each))
        assert 0.3 < uploaded_by(small, lambda: small(x)) / size_of(whole) < 0.6


def test_model_that_fits_has_ordinary_weights(device: str) -> None:
    whole, small = both(layers(), device, 1.5)
    x = torch.randn(2, WIDE, device=device)
    assert {type(each) for each in small.parameters()} == {nn.Parameter}
    assert torch.equal(small(x), whole(x))


def test_weights_in_use_displace_the_others(device: str) -> None:
    whole, small = both(layers(64), device)
    x = torch.randn(2, WIDE, device=device)
    with torch.no_grad():
        for _ in range(16):
            assert torch.equal(small[40:60](x), whole[40:60](x))
        # A few guesses from before may still arrive.
        uploaded = uploaded_by(small, lambda: [small[40:60](x) for _ in range(8)])
        assert uploaded < size_of(whole[40:60]) / 2


class Odd(nn.Module):
    """Uses weights from outside their modules, through views, and in fused kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(12 * WIDE, WIDE)
        self.convolution = nn.Conv2d(WIDE, WIDE, 3).to(memory_format=torch.channels_last)
        self.norm, self.rnn = nn.BatchNorm2d(WIDE), nn.GRU(WIDE, 8)
        self.attention = nn.MultiheadAttention(WIDE, 4)
        self.encoder = nn.Sequential(
            *(nn.TransformerEncoderLayer(WIDE, 4, 2 * WIDE, batch_first=True) for _ in range(5))
        )

    def forward(self, ids: Any) -> Any:
        x = self.encoder(self.table(ids) + self.table.weight[: ids.shape[1]])
        y = x.transpose(0, 1)
        x = self.attention(y, y, y)[0] @ self.table.weight[:WIDE].T.reshape(WIDE, -1)
        image = self.norm(self.convolution(x.permute(2, 0, 1)[None]))
        return image, self.rnn(x)[0], torch.einsum("abc,dc->abd", x, self.table.weight)


@pytest.mark.parametrize("mode", MODES)
def test_any_use_of_a_weight_works(device: str, mode: Any) -> None:
    whole, small = both(Odd().eval(), device, 0.7)
    ids = torch.randint(100, (4, 6), device=device)
    with mode():
        assert all(map(torch.equal, small(ids), whole(ids)))
        with torch.autocast(ids.device.type, torch.bfloat16):
            assert torch.equal(
                small.encoder[0].linear1(whole.table(ids)),
                whole.encoder[0].linear1(whole.table(ids)),
            )


def test_only_the_chosen_experts_are_fetched(device: str) -> None:
    whole, small = both(nn.ParameterList([torch.randn(64, WIDE, WIDE)]), device, 0.25)
    ids = torch.tensor([[50, 3], [-1, 3]], device=device)
    with torch.no_grad():
        assert torch.equal(small[0][ids], whole[0][ids])
        for expert in ids.flatten():
            assert torch.equal(small[0][expert] * 2, whole[0][expert] * 2)
        assert offload_report(small).largest_copy == 0
        assert torch.equal(small[0].sum(), whole[0].sum())
        assert offload_report(small).largest_copy == whole[0].nbytes


def test_an_expert_brings_few_of_its_neighbours(device: str, monkeypatch: Any) -> None:
    monkeypatch.setattr(_offload, "_EXPERTS_CHUNK_LEAST", 0)
    small = nn.ParameterList([torch.randn(256, WIDE, WIDE)])
    offload(small, size_of(small) // 2, device)
    uploads = [uploaded_by(small, small[0][n].sum) for n in (200, 17, 93, 140, 61, 250)]
    assert 0 < max(uploads) <= 3 * small[0][0].nbytes


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Llama", {"tie_word_embeddings": True}),
        ("Mixtral", {"experts_implementation": "eager"}),
        ("Mixtral", {}),
    ],
)
def test_language_models_generate(device: str, kind: str, options: dict[str, Any]) -> None:
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, kind + "Config")(
        hidden_size=WIDE,
        intermediate_size=WIDE,
        num_hidden_layers=6,
        num_attention_heads=4,
        num_key_value_heads=4,
        vocab_size=1000,
        **options,
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    whole, small = both(model, device, 0.6)
    assert (small.lm_head.weight is small.model.embed_tokens.weight) == (kind == "Llama")
    ids = torch.randint(1000, (2, 5), device=small.device)
    settings = {"max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    ours, theirs = (each.generate(ids, do_sample=False, **settings) for each in (small, whole))
    assert torch.equal(torch.stack(ours.logits), torch.stack(theirs.logits))


def test_weights_stream_from_shards_that_misalign_them(device: str, tmp_path: Path) -> None:
    def build() -> Any:
        model = nn.Sequential(*layers(48), nn.PReLU(), nn.BatchNorm1d(WIDE), *layers(48)).eval()
        model[1].weight = model[0].weight
        model.register_buffer("computed", torch.arange(3), persistent=False)
        return model

    whole = build().bfloat16()
    whole[49].running_mean += 1
    state, nbytes = whole.state_dict(), size_of(whole)
    del state["0.weight"]
    save_file(state, tmp_path / "model.safetensors", max_shard_size=nbytes // 3)
    with empty_weights():
        small = build()
    assert small[0].weight.is_meta
    offload(small, nbytes // 2, device, checkpoint=tmp_path, host_budget=nbytes // 4)
    x = torch.randn(3, WIDE, dtype=torch.bfloat16, device=device)
    for _ in range(3):
        assert torch.equal(small(x), whole.to(device)(x))
    assert small[1].weight is small[0].weight
    assert small.computed.tolist() == [0, 1, 2]
    assert {each.data_ptr() % 512 for each in small.parameters() if isinstance(each, Weight)} == {0}


def test_checkpoint_of_another_model_is_refused(device: str, tmp_path: Path) -> None:
    save_file(layers(2).state_dict(), tmp_path / "model.safetensors")
    for model, message in ((layers(3), r"lacks 2\.weight"), (layers(2, 8), r"is \(8, 8\)")):
        with pytest.raises(ValueError, match=message):
            offload(model, "1GiB", device, checkpoint=tmp_path)
        assert type(model[0].weight) is nn.Parameter


def from_file(model: Any, state: dict[str, Any], folder: Path, device: str, **options: Any) -> Any:
    save_file(state, folder / "model.safetensors", durable=False)
    return offload(model, options.pop("budget", "1GiB"), device, checkpoint=folder, **options)


@pytest.mark.parametrize("share", [0.5, 2])
def test_tie_holds_only_where_the_file_has_equal_values(
    device: str, tmp_path: Path, share: float
) -> None:
    whole = layers()
    with torch.no_grad():
        whole[1].weight.copy_(whole[0].weight)
        whole[2].weight.copy_(whole[0].weight)[-1, -1] += 1
    with empty_weights():
        small = layers()
    small[1].weight = small[2].weight = small[3].weight = small[0].weight
    from_file(small, whole.state_dict(), tmp_path, device, budget=int(size_of(whole) * share))
    assert [small[n].weight is small[0].weight for n in (1, 2, 3)] == [True, False, False]
    for ours, theirs in zip(small, whole.to(device)):
        assert torch.equal(ours.weight, theirs.weight)


def test_tie_that_the_file_leaves_in_doubt_is_refused(device: str, tmp_path: Path) -> None:
    state, tied, repeated = layers(3).state_dict(), layers(3), layers(3)
    repeated[1] = repeated[0]
    with pytest.raises(ValueError, match="in doubt"):
        from_file(repeated, state, tmp_path, device)
    tied[1].weight = tied[2].weight = tied[0].weight
    del state["2.weight"]
    with pytest.raises(ValueError, match=r"leaves 2\.weight in doubt"):
        from_file(tied, state, tmp_path, device)


@pytest.mark.parametrize(
    "name", ["2.weight", "0.weight_scale", "0.weight.absmax", "1.lora_A.weight", "norm.weight", "g"]
)
def test_tensor_that_the_model_lacks_is_refused(device: str, tmp_path: Path, name: str) -> None:
    whole = layers(2)
    state = {**whole.state_dict(), name: torch.ones(1), "head.weight": torch.ones(1)}
    with pytest.raises(ValueError, match=f"has '{name}', which the model lacks.*ignore="):
        from_file(layers(2), state, tmp_path, device)
    small = from_file(layers(2), state, tmp_path, device, ignore=[name[:-1] + "*"])
    assert torch.equal(small[1].weight.cpu(), whole[1].weight)


def test_buffer_that_the_file_lacks_is_refused(device: str, tmp_path: Path) -> None:
    state = nn.BatchNorm1d(4).state_dict()
    del state["num_batches_tracked"]
    from_file(nn.BatchNorm1d(4), state, tmp_path, device)
    del state["running_var"]
    with pytest.raises(ValueError, match="lacks the model's buffer running_var"):
        from_file(nn.BatchNorm1d(4), state, tmp_path, device)
    from_file(nn.BatchNorm1d(4), state, tmp_path, device, ignore="running_*")


def test_t5_with_a_head_of_its_own_equals_from_pretrained(device: str, tmp_path: Path) -> None:
    transformers = pytest.importorskip("transformers")
    kind = transformers.T5ForConditionalGeneration
    config = transformers.T5Config(vocab_size=99, d_model=16, d_kv=4, d_ff=16, num_layers=1)
    config.save_pretrained(tmp_path)
    state = {k: v for k, v in kind(config).state_dict().items() if "embed_tokens" not in k}
    state["lm_head.weight"] = torch.randn(99, 16)
    with empty_weights():
        small = kind(config).eval()
    small.tie_weights()
    from_file(small, state, tmp_path, device)
    whole, ids = kind.from_pretrained(tmp_path).to(device), torch.arange(6, device=device)[None]
    ours, theirs = (each(ids, decoder_input_ids=ids).logits for each in (small, whole))
    assert torch.equal(ours, theirs)
    assert small.encoder.embed_tokens.weight is small.shared.weight


def test_transformers_files_may_have_constants_and_heads(device: str, tmp_path: Path) -> None:
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=99, n_embd=16, n_layer=1, n_head=2)
    whole = transformers.GPT2DoubleHeadsModel(config)
    state = whole.state_dict()
    state["transformer.h.0.attn.bias"] = state["transformer.h.0.attn.masked_bias"] = torch.ones(1)
    for kind in (transformers.GPT2Model, transformers.GPT2LMHeadModel):
        small = from_file(kind(config), state, tmp_path, device)
        assert torch.equal(small.base_model.wte.weight.cpu(), whole.transformer.wte.weight)
    for name in ("h.1.ln_1.bias", "h.0.attn.k_scale", "wte.weight_scale", "h.0.attn.q_norm.weight"):
        for spelling in (name, "transformer." + name):
            with pytest.raises(ValueError, match="which the model lacks"):
                from_file(kind(config), {**state, spelling: torch.ones(1)}, tmp_path, device)


def fail_at_call(monkeypatch: Any, owner: Any, name: str, number: int, error: type) -> None:
    """Makes that call of a function raise once it has done its work."""
    function, calls = getattr(owner, name), iter(range(1, 1 << 30))

    def failing(*args: Any) -> Any:
        result = function(*args)
        if next(calls) == number:
            raise error
        return result

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("owner", "name", "number", "error"),
    [
        (_paging, "_fetch_staying", 1, MemoryError),
        (_offload.Pager, "store", 3, OSError),
        (_offload.Item, "put", 11, KeyboardInterrupt),
        (_offload.Pager, "start", 1, OSError),
        (_offload, "guard", 1, KeyboardInterrupt),
    ],
)
def test_failure_leaves_the_model_as_it_was(
    device: str, monkeypatch: Any, owner: Any, name: str, number: int, error: type
) -> None:
    model, x = nn.Sequential(*layers(), nn.BatchNorm1d(WIDE)), torch.randn(2, WIDE)
    model[1].weight = model[0].weight
    model[2].weight = nn.Parameter(model[2].weight.detach().T, requires_grad=False)
    model[3].weight.note = "kept"
    model(x).square().sum().backward()
    before, gradient = copy.deepcopy(model.state_dict()), model[3].weight.grad
    held, shared = model[4].weight, model[5].weight.detach()
    monkeypatch.setattr(_paging, "_REGION_MOST", size_of(model) // 4)
    with monkeypatch.context() as patch:
        fail_at_call(patch, owner, name, number, error)
        fail_at_call(patch, _undo._Released, "revive", 2, KeyboardInterrupt)
        with pytest.raises(error), torch.inference_mode():
            offload(model, size_of(model) // 2, device)
    after = model.state_dict()
    assert list(after) == list(before)
    assert all(
        torch.equal(after[k], v) and after[k].stride() == v.stride() for k, v in before.items()
    )
    assert {(type(p), p.is_inference()) for p in model.parameters()} == {(nn.Parameter, False)}
    assert model[1].weight is model[0].weight
    assert (model[2].weight.requires_grad, model[3].weight.note) == (False, "kept")
    assert model[3].weight.grad is gradient
    assert model[4].weight is held
    assert model[5].weight.data_ptr() == shared.data_ptr()
    assert "_apply" not in vars(model[0])
    model(x).sum().backward()
    whole, small = copy.deepcopy(model.eval()), offload(model, size_of(model) // 2, device)
    assert torch.equal(small(x.to(device)), whole.to(device)(x.to(device)))


def test_failure_leaves_an_empty_model_empty(device: str, tmp_path: Path, monkeypatch: Any) -> None:
    with empty_weights():
        model = layers()
    model[1].weight = model[0].weight
    before = list(map(id, model.parameters()))
    fail_at_call(monkeypatch, _offload.Pager, "start", 1, OSError)
    with pytest.raises(OSError, match=r"^$"):
        from_file(model, layers().state_dict(), tmp_path, device, budget=size_of(model) // 2)
    assert list(map(id, model.parameters())) == before


def test_old_weights_are_freed_a_region_at_a_time(device: str, monkeypatch: Any) -> None:
    model, alive = layers(), []
    memory = [weakref.ref(layer.weight.untyped_storage()) for layer in model]
    store = _offload.Pager.store

    def count_weights(*args: Any) -> Any:
        alive.append(sum(each() is not None for each in memory))
        return store(*args)

    monkeypatch.setattr(_paging, "_REGION_MOST", 8 * model[0].weight.nbytes + MIB // 32)
    monkeypatch.setattr(_offload.Pager, "store", count_weights)
    offload(model, size_of(model) // 2, device)
    assert alive[:4] == [32, 24, 16, 8]


def test_threads_and_streams_share_a_model(device: str) -> None:
    whole, small = both(layers(), device)

    def agrees(seed: int) -> bool:
        stream = None if device == "cpu" else torch.cuda.Stream()
        with torch.no_grad(), torch.cuda.stream(stream):
            x = torch.full((4, WIDE), float(seed), device=device)
            return torch.equal(small(x), whole(x))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, range(9)))


def test_weights_outlive_the_model_and_can_be_saved(device: str, tmp_path: Path) -> None:
    whole, small = both(layers(), device)
    state, pager = small.state_dict(), weakref.ref(pager_of(small))
    del small
    gc.collect()
    save_file(state, tmp_path / "ours")
    torch.save(state, tmp_path / "pickle")
    for saved in (state, load_file(tmp_path / "ours", device), torch.load(tmp_path / "pickle")):
        assert all(torch.equal(saved[name], value) for name, value in whole.state_dict().items())
    del state
    gc.collect()
    assert pager() is None


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_what_it_cannot_do_is_refused(device: str) -> None:
    whole, small = both(layers(), device)
    x, weight = torch.randn(2, WIDE, device=device), small[5].weight
    with pytest.raises(RuntimeError, match="reshaped in place"):
        weight.detach().t_()
    with pytest.raises(RuntimeError, match="cannot be given data on meta"):
        weight.data = torch.zeros_like(weight, device="meta")
    for export in (
        lambda w: ctypes.c_size_t(w.data_ptr()),
        torch.from_dlpack,
        gputopo.download,
        x.clone().set_,
        torch.Tensor.storage,
        torch.Tensor.share_memory_,
        lambda w: w.untyped_storage().clone(),
    ):
        with pytest.raises((RuntimeError, BufferError), match="clone"):
            export(weight.detach())
    with pytest.raises(ValueError, match="no data"):
        offload(nn.Linear(2, 2, device="meta"), "1GiB", device)
    with pytest.raises(OSError, match=r"too small.*weight"):
        offload(whole, whole[0].weight.nbytes // 2, device)
    assert torch.equal(small.to(device)(x), whole(x))


def test_pickled_model_is_an_ordinary_one(device: str, tmp_path: Path) -> None:
    whole, small = both(nn.Sequential(nn.BatchNorm1d(WIDE), layers()).eval(), device)
    x = torch.randn(2, WIDE, device=device)
    torch.save(small, tmp_path / "pickle")
    ordinary = torch.load(tmp_path / "pickle", weights_only=False)
    assert torch.equal(ordinary.double()(x.double()), whole.double()(x.double()))


def test_device_memory_stays_within_the_budget(gpu: str) -> None:
    model, x = layers(24, 4096), torch.randn(2, 4096, device=gpu)
    offload(layers(), "32MiB", gpu)(x[:, :WIDE])
    gc.collect()
    before = torch.cuda.mem_get_info()[0]
    offload(model, "512MiB", gpu)
    with torch.no_grad():
        for _ in range(3):
            model(x)
        assert 400 * MIB < before - torch.cuda.mem_get_info()[0] < 560 * MIB
        offload(model, "256MiB")(x)
        assert before - torch.cuda.mem_get_info()[0] < 300 * MIB
    del model
    gc.collect()
    assert before - torch.cuda.mem_get_info()[0] < 32 * MIB


def test_capture_in_a_cuda_graph_is_refused(gpu: str) -> None:
    model, x = offload(layers(), "32MiB", gpu), torch.randn(2, WIDE, device=gpu)
    with torch.no_grad():
        before = model(x)
        with (
            pytest.raises(RuntimeError, match="CUDA graph"),
            torch.cuda.graph(torch.cuda.CUDAGraph()),
        ):
            model(x + 1)
        assert torch.equal(model(x), before)


def test_checkpoint_with_a_norm_that_the_model_lacks_is_refused(
    device: str, tmp_path: Path
) -> None:
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 9, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    saved, model = (
        transformers.OPTModel(transformers.OPTConfig(**sizes, _remove_final_layer_norm=lacks))
        for lacks in (False, True)
    )
    save_file(saved.state_dict(), tmp_path / "model")
    with pytest.raises(ValueError, match="final_layer_norm"):
        offload(model, "1GiB", device, checkpoint=tmp_path / "model")
