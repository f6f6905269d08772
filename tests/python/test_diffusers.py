# SPDX-License-Identifier: MIT
"""from_pretrained() gives the pipeline that diffusers' own gives."""

from __future__ import annotations

import pytest
from made_up_models import UNIT, WIDE, assert_same_model, is_offloaded, torch, transformers

diffusers = pytest.importorskip("diffusers")

from gputopo.diffusers import from_pretrained  # noqa: E402

MODELS = "text_encoder", "unet", "vae"


@pytest.fixture(scope="module")
def pipeline():
    blocks = {"block_out_channels": (32 * WIDE, 64 * WIDE), "layers_per_block": 1, "sample_size": 8}
    text = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 1000}
    return diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 2,
            up_block_types=["UpDecoderBlock2D"] * 2,
            **blocks,
        ),
        unet=diffusers.UNet2DConditionModel(
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=64,
            **blocks,
        ),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        requires_safety_checker=False,
        **dict.fromkeys(["tokenizer", "safety_checker", "feature_extractor"]),
    )


@torch.no_grad()
def paint(pipeline):
    words = pipeline.text_encoder(torch.arange(8, device=pipeline.device)[None])[0]
    options = {"num_inference_steps": 2, "guidance_scale": 1, "output_type": "pt"}
    return pipeline(prompt_embeds=words, generator=torch.manual_seed(0), **options).images


@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        ({}, {}),
        ({"max_shard_size": UNIT, "variant": "big"}, {"dtype": torch.float64, "variant": "big"}),
        ({"safe_serialization": False}, {}),
    ],
    ids=["plain", "shards", "pickles"],
)
def test_a_pipeline_paints_the_same(pipeline, tmp_path, device, saving, loading):
    pipeline.save_pretrained(tmp_path, **saving)
    loading = {**loading, "tokenizer": None}
    expected = diffusers.DiffusionPipeline.from_pretrained(tmp_path, **loading).to(device)
    image = paint(expected)
    for way in {"budget": "auto"}, {"budget": 2 * UNIT, "host_budget": 2 * UNIT}:
        actual = from_pretrained(diffusers.DiffusionPipeline, tmp_path, **way, **loading)
        assert type(actual) is type(expected) and actual.config == expected.config
        for name in MODELS:
            assert_same_model(getattr(actual, name), getattr(expected, name))
        assert is_offloaded(actual.unet) == ("host_budget" in way)
        assert torch.equal(paint(actual), image)


def test_the_models_share_one_budget(pipeline, tmp_path):
    pipeline.save_pretrained(tmp_path)
    sizes = [sum(p.nbytes for p in getattr(pipeline, name).parameters()) for name in MODELS]
    budget = max(sizes) * 9 // 8
    assert budget < sum(sizes) * 3 // 4
    alone = from_pretrained(type(pipeline.unet), tmp_path, subfolder="unet", budget=budget)
    assert not is_offloaded(alone)
    vae = diffusers.AutoencoderKL.from_pretrained(tmp_path / "vae")
    together = from_pretrained(type(pipeline), tmp_path, vae=vae, tokenizer=None, budget=budget)
    assert together.vae is vae and is_offloaded(vae) and is_offloaded(together.unet)
