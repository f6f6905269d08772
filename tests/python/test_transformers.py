# SPDX-License-Identifier: MIT
"""from_pretrained() gives what transformers' own gives, on the device or under a budget."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from made_up_models import (
    UNIT,
    WIDE,
    assert_same_model,
    is_offloaded,
    save_model,
    torch,
    transformers,
)
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM as CausalLM

from gputopo.transformers import from_pretrained

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"
# With "auto" these models fit, so they are read whole, as they are for a GPU with no budget.
RESIDENT = {"budget": "auto"}
OFFLOADED = {"budget": UNIT}
SHORT_OF_HOST = {"budget": UNIT, "host_budget": UNIT * 3 // 4}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64 * WIDE}
MIXTURES = {
    "mixtral": {"num_local_experts": 12, "intermediate_size": 64 * WIDE},
    "qwen2_moe": {"num_experts": 12, "shared_expert_intermediate_size": 64 * WIDE, **EXPERTS},
    "qwen3_moe": {"num_experts": 12, **EXPERTS},
    "deepseek_v3": {
        **{"n_routed_experts": 12, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1},
        **{"q_lora_rank": 32, "kv_lora_rank": 32, **EXPERTS},
    },
    "gpt_oss": {"num_local_experts": 12, "intermediate_size": 64 * WIDE},
    "granitemoe": {"num_local_experts": 12, "intermediate_size": 64 * WIDE},
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    save_model(folder := tmp_path_factory.mktemp("llama"), shard=UNIT // 2)
    return folder


@pytest.fixture
def compare(device):
    """Loads in transformers' way and in each of ours, and returns the last model."""

    def compare(name, *ways, of=CausalLM, inputs=None, uninitialised=(), **options):
        inputs = inputs or {"input_ids": torch.arange(3, 19)[None]}
        inputs = {key: tensor.to(device) for key, tensor in inputs.items()}
        torch.manual_seed(0)
        expected, expected_info = of.from_pretrained(name, output_loading_info=True, **options)
        expected.to(device)
        for way in ways or ({}, RESIDENT, OFFLOADED, SHORT_OF_HOST):
            torch.manual_seed(0)
            model, info = from_pretrained(of, name, output_loading_info=True, **way, **options)
            assert info == expected_info
            assert is_offloaded(model) == (way.get("budget", "auto") != "auto")
            assert_same_model(model, expected, uninitialised)
            with torch.no_grad():
                assert torch.equal(model(**inputs)[0], expected(**inputs)[0])
        return model

    return compare


def files_open_in(folder):
    links = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
    return [link for link in links if link.startswith(str(folder))]


def change_weights(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "changed", {"format": "pt"})
    (folder / "changed").replace(folder / "model.safetensors")


@pytest.mark.parametrize("dtype", [None, torch.float64])
def test_shards_load_in_any_dtype(llama, compare, dtype):
    compare(llama, dtype=dtype)


@pytest.mark.parametrize("kind", MIXTURES)
def test_experts_are_fused_as_by_transformers(tmp_path, compare, kind):
    save_model(tmp_path, kind, torch.bfloat16, UNIT, **MIXTURES[kind])
    compare(tmp_path, RESIDENT, OFFLOADED, SHORT_OF_HOST)


def test_experts_are_fused_and_cast(tmp_path, compare):
    save_model(tmp_path, "mixtral", **MIXTURES["mixtral"])
    compare(tmp_path, dtype=torch.bfloat16, experts_implementation="eager")


def test_an_offloaded_mixture_is_saved_over_its_own_files(tmp_path, device):
    save_model(tmp_path, "mixtral", **MIXTURES["mixtral"])
    before = (tmp_path / "model.safetensors").read_bytes()
    model = from_pretrained(CausalLM, tmp_path, **SHORT_OF_HOST)
    model.save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == before
    ids = torch.arange(3, 19, device=device)[None]
    with torch.no_grad():
        assert torch.equal(model(ids)[0], CausalLM.from_pretrained(tmp_path).to(device)(ids)[0])


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickles_load(tmp_path, compare, is_zip):
    tensors = save_model(tmp_path, tie_word_embeddings=True).state_dict()
    (tmp_path / "model.safetensors").unlink()
    name = "model.layers.0.mlp.up_proj.weight"
    tensors[name] = tensors[name].T.contiguous().T
    name = "model.layers.1.mlp.up_proj.weight"
    tensors[name] = tensors[name].repeat(1, 2)[:, 1::2]
    torch.save(tensors, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    model = compare(tmp_path)
    assert model.lm_head.weight is model.model.embed_tokens.weight


@pytest.mark.parametrize("way", [OFFLOADED, SHORT_OF_HOST])
def test_an_offloaded_model_is_saved_over_its_pickle(tmp_path, device, way):
    expected, path = save_model(tmp_path).state_dict(), tmp_path / "pytorch_model.bin"
    (tmp_path / "model.safetensors").unlink()
    torch.save(expected, path)
    model = from_pretrained(CausalLM, tmp_path, **way)
    torch.save(model.state_dict(), path)
    for state in model.state_dict(), torch.load(path):
        assert all(torch.equal(state[name].cpu(), each) for name, each in expected.items())


def test_shards_may_outnumber_the_descriptors(tmp_path, compare):
    save_model(tmp_path, shard=1, num_hidden_layers=8)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    compare(tmp_path, OFFLOADED)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 48, limits[1]))
    try:
        compare(tmp_path, RESIDENT, OFFLOADED, SHORT_OF_HOST)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_tie_that_the_files_break_is_broken(tmp_path, compare):
    save_model(tmp_path)
    model = compare(tmp_path, tie_word_embeddings=True)
    assert model.lm_head.weight is not model.model.embed_tokens.weight


def test_missing_and_mismatched_weights_get_transformers_values(llama, compare):
    compare(llama, of=transformers.AutoModelForSequenceClassification, num_labels=5)
    compare(llama, vocab_size=300, ignore_mismatched_sizes=True)


def test_other_arguments_are_passed_on(tmp_path, compare, device):
    model = save_model(tmp_path / "other")
    model.generation_config.update(max_new_tokens=3, repetition_penalty=1.5)
    model.save_pretrained(tmp_path / "inner", variant="small")
    options = {"subfolder": "inner", "variant": "small", "attn_implementation": "eager"}
    model = compare(str(tmp_path), of=transformers.LlamaForCausalLM, rms_norm_eps=0.1, **options)
    assert (model.config._attn_implementation, model.config.rms_norm_eps) == ("eager", 0.1)
    assert model.generate(torch.tensor([[3, 4]], device=device)).shape == (1, 5)


def test_a_device_map_is_left_to_transformers(llama, device):
    for device_map in device, "auto":
        model = from_pretrained(CausalLM, llama, device_map=device_map)
        assert_same_model(model, CausalLM.from_pretrained(llama, device_map=device_map))


def test_an_adapter_brings_its_base(llama, tmp_path, compare):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(init_lora_weights=False, modules_to_save=["norm"])
    peft.get_peft_model(CausalLM.from_pretrained(llama), config).save_pretrained(tmp_path)
    assert "default" in compare(tmp_path).peft_config


def test_a_quantizer_gets_real_weights(llama, device):
    torchao = pytest.importorskip("torchao.quantization")
    config = transformers.TorchAoConfig(torchao.Int8WeightOnlyConfig(version=2))
    ids = torch.arange(3, 19, device=device)[None]
    # A GPU may round otherwise than the CPU, which quantizes under a budget.
    for way, place in ({}, device), (RESIDENT, "cpu"), ({"budget": UNIT * 3 // 4}, "cpu"):
        expected = CausalLM.from_pretrained(llama, quantization_config=config, device_map=place)
        expected.to(device)
        model = from_pretrained(CausalLM, llama, quantization_config=config, **way)
        with torch.no_grad():
            assert torch.equal(model(ids).logits, expected(ids).logits)


def test_a_quantized_model_is_saved_as_the_resident_one(llama, tmp_path):
    torchao = pytest.importorskip("torchao.quantization")
    config = transformers.TorchAoConfig(torchao.Int8WeightOnlyConfig(version=2))
    expected = CausalLM.from_pretrained(llama, quantization_config=config)
    expected.save_pretrained(tmp_path / "theirs")
    model = from_pretrained(CausalLM, llama, quantization_config=config, budget=UNIT * 3 // 4)
    model.save_pretrained(tmp_path / "ours")
    ours, theirs = (load_file(tmp_path / each / "model.safetensors") for each in ("ours", "theirs"))
    assert is_offloaded(model) and list(ours) == list(theirs)
    assert all(torch.equal(ours[name], each) for name, each in theirs.items())


def test_weights_that_a_quantizer_expands_leave_memory_as_they_come(tmp_path, compare, monkeypatch):
    save_model(tmp_path, "gpt_oss", torch.bfloat16, tie_word_embeddings=True, **MIXTURES["gpt_oss"])

    def quantize(tensors):
        for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
            experts, inputs, outputs = tensors.pop(name).shape
            shape = experts, outputs, inputs // 32
            tensors[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(118, 122, shape, dtype=torch.uint8)

    change_weights(tmp_path, quantize)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    folder, has_spilled = tmp_path / "scratch", []

    def at_end_of_load(model):
        has_spilled.append(bool(files_open_in(folder)))
        return model.train(False)

    monkeypatch.setattr(transformers.GptOssForCausalLM, "eval", at_end_of_load)
    options = {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    compare(tmp_path, OFFLOADED, SHORT_OF_HOST, offload_folder=folder, **options)
    assert has_spilled == [False, False, True]


def test_a_model_may_change_its_weights_while_it_loads(llama, compare):
    class Changing(transformers.LlamaForCausalLM):
        @classmethod
        def from_pretrained(cls, *args, **kwargs):
            model, info = super().from_pretrained(*args, **kwargs)
            mlp, attention = model.model.layers[0].mlp, model.model.layers[0].self_attn
            with torch.no_grad():
                before = mlp.up_proj.weight.half()
                mlp.up_proj.weight[3:5].mul_(2)
                mlp.gate_proj.weight = torch.nn.Parameter(before.float())
                mlp.down_proj.weight.data[0] = model.model.norm.weight.sum().item()
                attention.q_proj.weight.data = attention.k_proj.weight.data + 1
                model.model.norm.weight = torch.nn.Parameter(torch.ones(model.config.hidden_size))
                model.model.norm.weight.data = attention.k_proj.weight[0].clone()
                halves = attention.v_proj.weight.chunk(2)
                attention.v_proj.weight = torch.nn.Parameter(torch.cat(halves[::-1]))
                pairs = torch.view_as_complex(model.lm_head.weight.view(-1, 2)).conj()
                model.lm_head.weight.data = torch.view_as_real(pairs * 1).view_as(
                    model.lm_head.weight
                )
                columns = attention.o_proj.weight.T.chunk(2, 1)
                attention.o_proj.weight = torch.nn.Parameter(torch.cat(columns[::-1], -1))
            return model, info

    compare(llama, of=Changing)


def test_a_model_that_was_read_keeps_no_file_open(tmp_path):
    save_model(tmp_path)
    model = from_pretrained(CausalLM, tmp_path, **RESIDENT)
    assert not is_offloaded(model) and not files_open_in(tmp_path)


def test_converted_weights_go_to_a_file_without_a_name(llama, tmp_path):
    options = {"dtype": torch.float16, "offload_folder": tmp_path, "budget": UNIT // 2}
    model = from_pretrained(CausalLM, llama, **options)
    assert is_offloaded(model) and not files_open_in(tmp_path)
    model = from_pretrained(CausalLM, llama, **options, host_budget=UNIT // 2)
    assert files_open_in(tmp_path) and not os.listdir(tmp_path)


def test_a_converted_model_need_not_fit_in_host_memory(tmp_path, run_script):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 512}
    save_model(tmp_path, "mixtral", torch.bfloat16, num_local_experts=8, **sizes)

    def add_layers(tensors):
        first = {name: tensor for name, tensor in tensors.items() if ".layers.0." in name}
        for number in range(2, 32):
            tensors |= {k.replace(".0.", f".{number}.", 1): v.clone() for k, v in first.items()}

    change_weights(tmp_path, add_layers)
    script = """
        import re, sys, torch, gputopo.transformers
        from transformers import MixtralForCausalLM

        def status(key):
            return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

        def run(layers):
            model = gputopo.transformers.from_pretrained(
                MixtralForCausalLM, sys.argv[1], dtype=torch.float32, num_hidden_layers=layers,
                budget="24MiB", host_budget="16MiB",
            )
            with torch.no_grad():
                assert model(torch.arange(16, device=model.device)[None]).logits.isfinite().all()
            return model.get_memory_footprint()

        run(3)
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        print(run(32), status("VmHWM") - before)
    """
    size, peak = map(int, run_script(script, tmp_path).stdout.split())
    assert size > 400 << 20 and peak < size / 4


def test_threads_load_together_and_nothing_stays_patched(llama, device):
    before = dict(vars(transformers.modeling_utils))
    dtypes = [torch.float32, torch.bfloat16, torch.float16] * 2
    with ThreadPoolExecutor(3) as pool:
        models = pool.map(lambda d: from_pretrained(CausalLM, llama, dtype=d, **RESIDENT), dtypes)
    for dtype, model in zip(dtypes, models):
        assert_same_model(model, CausalLM.from_pretrained(llama, dtype=dtype).to(device))
    with pytest.raises(OSError, match=r"model\.none\.safetensors"):
        from_pretrained(CausalLM, llama, variant="none", **OFFLOADED)
    assert torch.get_default_dtype() == torch.float32 and "data" not in vars(torch.Tensor)
    assert all(vars(transformers.modeling_utils)[name] is value for name, value in before.items())
    assert not torch.nn.modules.module._global_parameter_registration_hooks


def test_another_thread_loads_as_ever_meanwhile(llama):
    others = []

    class Waiting(transformers.LlamaForCausalLM):
        def eval(self):
            thread = threading.Thread(target=lambda: others.append(CausalLM.from_pretrained(llama)))
            thread.start()
            thread.join()
            return super().eval()

    from_pretrained(Waiting, llama, **OFFLOADED)
    assert_same_model(others[0], CausalLM.from_pretrained(llama))


def test_pytorchs_modes_change_nothing(llama, compare):
    with torch.inference_mode(), torch.device("meta"):
        model = from_pretrained(CausalLM, llama, dtype=torch.bfloat16, **RESIDENT)
    assert_same_model(model, compare(llama, RESIDENT, dtype=torch.bfloat16))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"budget": "lots"}, ValueError, "the budget cannot be 'lots'"),
        ({"budget": "4KiB"}, OSError, "too small"),
        ({"host_budget": "1GiB"}, ValueError, "needs a budget"),
        ({"budget": "1GiB", "device_map": "auto"}, ValueError, "device_map places the model"),
        ({"budget": "1GiB", "vocab_size": 300}, RuntimeError, "ignore_mismatched_sizes"),
    ],
)
def test_bad_arguments_are_refused(llama, options, error, message):
    with pytest.raises(error, match=message):
        from_pretrained(CausalLM, llama, **options)


def test_the_class_comes_first(llama):
    with pytest.raises(TypeError, match="first argument must be a class"):
        from_pretrained(llama, CausalLM)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    save_model(tmp_path)
    os.truncate(tmp_path / "model.safetensors", 1 << 20)
    with pytest.raises(ValueError, match="cut short"):
        from_pretrained(CausalLM, tmp_path, **RESIDENT)


@pytest.mark.parametrize(
    ("name", "of", "budget", "inputs"),
    [
        (
            "sentence-transformers/all-MiniLM-L6-v2",
            "AutoModel",
            "64MiB",
            {"input_ids": torch.arange(100, 116)[None]},
        ),
        (
            "facebook/dinov2-small",
            "AutoModel",
            "32MiB",
            {"pixel_values": torch.linspace(-1, 1, 3 * 56 * 56).view(1, 3, 56, 56)},
        ),
        (
            "facebook/wav2vec2-base-960h",
            "AutoModelForCTC",
            "128MiB",
            {"input_values": torch.arange(2000.0).sin()[None]},
        ),
    ],
    ids=["text", "vision", "speech"],
)
def test_pretrained_models_load_by_name(compare, name, of, budget, inputs):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"it needs the hub, for {name}: {error!s:.100}")
    # The files lack this one, and transformers leaves it as the allocator gave it.
    unset = ["wav2vec2.masked_spec_embed"]
    compare(
        name, {"budget": budget}, of=getattr(transformers, of), inputs=inputs, uninitialised=unset
    )


def test_the_example_learns_under_a_budget(llama, tmp_path):
    pytest.importorskip("peft")
    options = ["--bytes", "--steps=4", "--length=64", "--new-tokens=2", f"--save={tmp_path}"]
    (text := tmp_path / "text").write_text("ab" * 64)
    command = [sys.executable, EXAMPLES / "finetune.py", llama, str(UNIT), text, *options]
    lines = subprocess.check_output(command, text=True).splitlines()
    losses = [float(line.split()[3].rstrip(",")) for line in lines if line.startswith("step")]
    assert len(losses) == 4 and losses[-1] < losses[0]
    assert (tmp_path / "adapter_model.safetensors").exists()
