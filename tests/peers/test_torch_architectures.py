"""Whole models with random weights, through both entry points. Only the tiniest run by default."""

import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch_support import assert_matches, export, run

import relaxc
import relaxc.torch


class Outputs(torch.nn.Module):
    """Takes a model's inputs by position, and gives its tensors."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *args):
        return tree_leaves(self.model(**dict(zip(self.names, args, strict=True))))


def calibrated(model, size):
    """Sets the batch norms from one batch, so that activations do not vanish."""
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.25, 0.75)
            torch.nn.init.normal_(layer.bias, std=0.25)
            layer.train().momentum = 1.0
    model(torch.randn(8, 3, size, size))
    return model.eval(), [torch.randn(1, 3, size, size)]


def vision(name, size=64, **options):
    def make():
        import torchvision

        return calibrated(getattr(torchvision.models, name)(**options), size)

    return make


def from_timm(name, size=64, **options):
    def make():
        import timm

        return calibrated(timm.create_model(name, num_classes=10, **options), size)

    return make


def tokens():
    mask = (torch.arange(9) < torch.tensor([[9], [6]])).long()
    return {"input_ids": torch.randint(3, 99, (2, 9)), "attention_mask": mask}


def translation():
    return {**tokens(), "decoder_input_ids": torch.randint(3, 99, (2, 5))}


def transformer(name, inputs=tokens, **options):
    def make():
        import transformers

        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
        sizes |= {"intermediate_size": 64, "vocab_size": 99, "use_cache": False, "pad_token_id": 1}
        model = getattr(transformers, f"{name}Model")
        given = inputs()
        model = model(model.config_class(**sizes | options))
        return Outputs(model, list(given)).eval(), list(given.values())

    return make


def pixels():
    return {"pixel_values": torch.randn(1, 3, 32, 32)}


DECODER = {
    "decoder_layers": 1,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
# fmt: off
MODELS = {
    "bert": transformer("Bert", num_hidden_layers=1),
    "tiny_mobilenet": from_timm("test_efficientnet", 32),
    "resnet18": vision("resnet18"),
    "mobilenet_v2": vision("mobilenet_v2", width_mult=0.25),
    "mobilenet_v3": vision("mobilenet_v3_small"),
    "shufflenet": vision("shufflenet_v2_x0_5"),
    "squeezenet": vision("squeezenet1_1"),
    "densenet": vision("DenseNet", growth_rate=8, block_config=(2, 2), num_init_features=16),
    "swin": vision("SwinTransformer", 56, patch_size=[4, 4], embed_dim=16, depths=[2, 2], num_heads=[2, 2], window_size=[7, 7]),
    "vit": from_timm("vit_tiny_patch16_224", img_size=64, depth=2),
    "convnext": from_timm("test_convnext"),
    "nfnet": from_timm("test_nfnet"),
    "mixer": from_timm("mixer_s16_224", img_size=64),
    "poolformer": from_timm("poolformer_s12"),
    "eva": from_timm("eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "xcit": from_timm("xcit_nano_12_p16_224", depth=1),
    "pvt": from_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "roberta": transformer("Roberta"),
    "distilbert": transformer("DistilBert", hidden_dim=64),
    "deberta": transformer("DebertaV2", relative_attention=True, pos_att_type=["c2p", "p2c"], position_buckets=8),
    "modernbert": transformer("ModernBert", local_attention=4),
    "gpt2": transformer("GPT2"),
    "llama": transformer("Llama", **GROUPED),
    "qwen3": transformer("Qwen3", **GROUPED),
    "gemma2": transformer("Gemma2", sliding_window=4, **GROUPED),
    "bloom": transformer("Bloom"),
    "t5": transformer("T5", translation, d_kv=8, d_ff=64, num_decoder_layers=1),
    "bart": transformer("Bart", translation, **DECODER),
    "whisper": transformer("Whisper", lambda: {"input_features": torch.randn(1, 80, 20), "decoder_input_ids": torch.randint(3, 99, (1, 5))}, max_source_positions=10, **DECODER),
    "wav2vec2": transformer("Wav2Vec2", lambda: {"input_values": torch.randn(1, 400)}, conv_dim=(16, 16), conv_stride=(5, 2), conv_kernel=(10, 3), num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2),
    "clip": transformer("CLIPVision", pixels, image_size=32, patch_size=8),
    "dinov2": transformer("Dinov2", pixels, image_size=48, patch_size=8),
}
# fmt: on
BY_DEFAULT = ["bert"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * (name not in BY_DEFAULT)) for name in MODELS],
)
def test_model_matches_eager(name):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "relaxc leaves")
        model, args = MODELS[name]()
        wanted = model(*args)
        main = relaxc.build(relaxc.from_torch(export(model, args)))["main"]
        assert_matches(run(main, args), wanted)
        assert_matches(torch.compile(model, backend="relaxc")(*args), wanted)


@pytest.mark.full
@pytest.mark.parametrize("name, dtype", [("bert", torch.float32), ("llama", torch.bfloat16)])
def test_text_of_any_length(name, dtype):
    torch.manual_seed(0)
    torch.compiler.reset()
    model, args = MODELS[name]()
    model, sizes = model.to(dtype), {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    main = relaxc.build(relaxc.from_torch(export(model, args, [(sizes, sizes)])))["main"]
    fast = torch.compile(model, backend="relaxc", dynamic=True)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "relaxc leaves")
        for each in (args, [x.repeat(2, 2)[:3, :13].contiguous() for x in args]):
            assert_matches([run(main, each), fast(*each)], [model(*each)] * 2)
