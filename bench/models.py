"""The benchmark models: how to get each as an unedited ONNX file, and inputs to run it on.

python bench/models.py [--folder DIR] [NAME...]
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]
FOLDER = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Model:
    write: Callable[[Path, Inputs], None]  # given the file to write and the example inputs
    inputs: Callable[..., Inputs]  # text models take sizes, such as `batch` and `length`
    # Replaces inputs that must come from the model itself, given a session of it.
    prime: Callable[[Any, Inputs], Inputs] = lambda _, inputs: inputs


# ---- Example inputs


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).standard_normal(shape, dtype=np.float32)


def token_ids(batch: int, length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1000, 20000, (batch, length), dtype=np.int64)


def image(size: int = 224) -> Inputs:
    return {"x": normal(1, 3, size, size)}


def sentence(batch: int = 1, length: int = 128) -> Inputs:
    ids = token_ids(batch, length)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def gpt2_step(batch: int = 1, length: int = 127) -> Inputs:
    cache = {f"past_{i}": normal(batch, 12, length, 64) for i in range(24)}
    return {"input_ids": token_ids(batch, 1), **cache}


def smollm2_step(length: int = 128, past: int = 0) -> Inputs:
    cache = {
        f"past_key_values.{layer}.{part}": normal(1, 3, past, 64)
        for layer in range(30)
        for part in ("key", "value")
    }
    mask = np.ones((1, past + length), np.int64)
    return {"input_ids": token_ids(1, length), "attention_mask": mask, **cache}


def with_own_cache(session: Any, inputs: Inputs) -> Inputs:
    """On a cache of noise, a decoder amplifies rounding until no two engines agree."""
    past = inputs["attention_mask"].shape[1] - inputs["input_ids"].shape[1]
    if not past:
        return inputs
    names = [name for name in inputs if name.startswith("past_key_values")]
    presents = [name.replace("past_key_values", "present") for name in names]
    return inputs | dict(zip(names, session.run(presents, smollm2_step(past)), strict=True))


def whisper_step(batch: int = 1, length: int = 16) -> Inputs:
    return {"input_ids": token_ids(batch, length), "audio": normal(batch, 1500, 384)}


def translation(batch: int = 1, length: int = 64) -> Inputs:
    return {"input_ids": token_ids(batch, length), "decoder_input_ids": token_ids(batch, 16)}


def phonemes(length: int = 50) -> Inputs:
    return {
        "input": token_ids(1, length) % 100,
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # no noise, so that runs can be compared
    }


# ---- Writing the files. PyTorch is imported late: downloads do without it.


def download(repository: str, file: str, path: Path, _: Inputs) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def export(
    network: Any,
    path: Path,
    inputs: Inputs,
    call: Callable[..., Any] = lambda network, *args: network(*args),
    dynamic: dict[str, dict[int, str]] | None = None,
    dynamo: bool = False,
) -> None:
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *args: Any) -> Any:
            return call(self.network, *args)

    options: dict[str, Any] = (
        {"external_data": False} if dynamo else {"opset_version": 17, "dynamic_axes": dynamic}
    )
    args = tuple(torch.from_numpy(value) for value in inputs.values())
    with torch.no_grad():
        options["verbose"] = False  # or its progress lands among a table's rows
        torch.onnx.export(
            Wrapper().eval(), args, str(path), input_names=list(inputs), dynamo=dynamo, **options
        )


def with_random_weights(make: Callable[[], Any], inputs: Inputs) -> Any:
    """Sets the batch norms from one batch, so that activations neither vanish nor blow up."""
    import torch

    torch.manual_seed(0)
    network = make().eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.25, 0.75)
            torch.nn.init.normal_(layer.bias, std=0.25)
            layer.train()
    with torch.no_grad():
        network(torch.randn(2, *inputs["x"].shape[1:]))
    return network.eval()


def pretrained_timm(name: str, path: Path, inputs: Inputs, **how: Any) -> None:
    import timm

    export(timm.create_model(f"hf_hub:timm/{name}", pretrained=True), path, inputs, **how)


def random_timm(name: str, path: Path, inputs: Inputs) -> None:
    import timm

    export(with_random_weights(partial(timm.create_model, name), inputs), path, inputs)


def transformer(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, attn_implementation="eager")


def any_length(*names: str) -> dict[str, dict[int, str]]:
    return {name: {0: "batch", 1: "sequence"} for name in names}


def encoder(name: str, path: Path, inputs: Inputs, dynamo: bool = False) -> None:
    def call(network: Any, *args: Any) -> Any:
        return network(**dict(zip(inputs, args, strict=True))).last_hidden_state

    export(transformer("AutoModel", name), path, inputs, call, any_length(*inputs), dynamo)


def vit(path: Path, inputs: Inputs) -> None:
    network = transformer("AutoModelForImageClassification", "google/vit-base-patch16-224")
    export(network, path, inputs, lambda network, x: network(x).logits)


def gpt2(path: Path, inputs: Inputs) -> None:
    from transformers import DynamicCache

    def call(network: Any, ids: Any, *past: Any) -> Any:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = network(input_ids=ids, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    dynamic = {name: {2: "past"} for name in inputs if name != "input_ids"}
    network = transformer("AutoModelForCausalLM", "openai-community/gpt2")
    export(network, path, inputs, call, dynamic)


def whisper_encoder(path: Path, inputs: Inputs) -> None:
    network = transformer("WhisperModel", "openai/whisper-tiny").encoder
    export(network, path, inputs, lambda network, x: network(x).last_hidden_state)


def whisper_decoder(path: Path, inputs: Inputs) -> None:
    def call(network: Any, ids: Any, audio: Any) -> Any:
        state = network.model.decoder(input_ids=ids, encoder_hidden_states=audio)
        return network.proj_out(state.last_hidden_state)

    network = transformer("WhisperForConditionalGeneration", "openai/whisper-tiny")
    export(network, path, inputs, call, any_length("input_ids"))


def t5(path: Path, inputs: Inputs) -> None:
    def call(network: Any, ids: Any, decoder_ids: Any) -> Any:
        return network(input_ids=ids, decoder_input_ids=decoder_ids, use_cache=False).logits

    dynamic = {"input_ids": {1: "source"}, "decoder_input_ids": {1: "target"}}
    network = transformer("AutoModelForSeq2SeqLM", "google-t5/t5-small")
    export(network, path, inputs, call, dynamic)


def detr(path: Path, inputs: Inputs) -> None:
    def call(network: Any, x: Any) -> Any:
        found = network(x)
        return found.logits, found.pred_boxes

    network = transformer("AutoModelForObjectDetection", "facebook/detr-resnet-50")
    export(network, path, inputs, call)


def mlp(path: Path, inputs: Inputs) -> None:
    from torch import nn

    def make() -> Any:
        layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
        return nn.Sequential(*layers)

    export(with_random_weights(make, inputs), path, inputs)


def bilstm(path: Path, inputs: Inputs) -> None:
    from torch import nn

    network = with_random_weights(partial(nn.LSTM, 128, 256, 2, bidirectional=True), inputs)
    export(network, path, inputs, lambda network, x: network(x)[0], {"x": {0: "steps"}})


def unet(path: Path, inputs: Inputs) -> None:
    import torch
    from torch import nn

    def block(before: int, after: int) -> Any:
        layers: list[Any] = []
        for channels in before, after:
            layers += nn.Conv2d(channels, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()
        return nn.Sequential(*layers)

    class Level(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self, before: int, width: int) -> None:
            super().__init__()
            self.down = block(before, width)
            inner = Level(width, 2 * width) if width < 256 else block(width, 2 * width)
            widen = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, widen)
            self.up = block(2 * width, width)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            return self.up(torch.cat([self.inner(x), x], 1))

    network = with_random_weights(lambda: nn.Sequential(Level(3, 32), nn.Conv2d(32, 2, 1)), inputs)
    export(network, path, inputs)


def ssdlite(path: Path, inputs: Inputs) -> None:
    """With the decoding of boxes and the suppression in each of 90 classes."""
    import torch
    from torchvision.models import detection

    torch.manual_seed(0)
    network = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    with_random_weights(lambda: network.backbone, inputs)
    # Random weights would pass every box in every class, and time little but the suppression.
    with torch.no_grad():
        pictures = network.eval().transform(list(torch.from_numpy(inputs["x"])))[0].tensors
        logits = network.head(list(network.backbone(pictures).values()))["cls_logits"]
    network.score_thresh = float(logits.softmax(-1).quantile(0.99))
    # Boxes whose scores nearly tie may come in either order, so only the scores are compared.
    export(network, path, inputs, lambda network, x: network(list(x))[0]["scores"])


def diffusion_unet(path: Path, inputs: Inputs) -> None:
    """One step of a latent diffusion model: group norms, SiLU, and attention at its coarsest."""
    import torch
    from torch import nn

    def normed(before: int, after: int) -> Any:
        layers = nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1)
        return nn.Sequential(*layers)

    class Block(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self, before: int, after: int) -> None:
            super().__init__()
            self.first, self.second = normed(before, after), normed(after, after)
            self.time = nn.Sequential(nn.SiLU(), nn.Linear(256, after))
            self.skip = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

        def forward(self, x: Any, time: Any) -> Any:
            return self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])

    class Attention(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self, width: int) -> None:
            super().__init__()
            self.norm = nn.GroupNorm(32, width)
            self.heads = nn.MultiheadAttention(width, 4, batch_first=True)

        def forward(self, x: Any, _: Any) -> Any:
            tokens = self.norm(x).flatten(2).transpose(1, 2)
            return x + self.heads(tokens, tokens, tokens.clone())[0].transpose(1, 2).reshape(
                x.shape
            )

    class Level(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self, width: int) -> None:
            super().__init__()
            self.down, self.up = Block(width, width), Block(3 * width, width)
            self.shrink = nn.Conv2d(width, 2 * width, 3, 2, 1)
            self.inner = Level(2 * width) if width < 128 else Attention(2 * width)
            self.grow = nn.Upsample(scale_factor=2)

        def forward(self, x: Any, time: Any) -> Any:
            x = self.down(x, time)
            return self.up(torch.cat([self.grow(self.inner(self.shrink(x), time)), x], 1), time)

    def call(network: Any, x: Any, time: Any) -> Any:
        return network[2](network[1](network[0](x), time))

    torch.manual_seed(0)
    network = nn.ModuleList([nn.Conv2d(4, 64, 3, padding=1), Level(64), normed(64, 4)])
    export(network, path, inputs, call, ANY_PICTURE)


def minilm_quantized(path: Path, _: Inputs) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(fetch("minilm", path.parent), path)


def calibrated(name: str, form: str, per_channel: bool, path: Path, inputs: Inputs) -> None:
    """With uint8 activations and int8 weights. The ranges come from noise like the example."""
    from onnxruntime import quantization

    random = np.random.default_rng(0)
    batches = ({"x": random.standard_normal(inputs["x"].shape, np.float32)} for _ in range(4))
    quantization.quantize_static(
        fetch(name, path.parent),
        path,
        SimpleNamespace(get_next=partial(next, batches, None)),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def smollm2_4bit(path: Path, _: Inputs) -> None:
    """Blocks of 32 at accuracy level 4, with logits for the last position only."""
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        builder = sys.executable, "-m", "onnxruntime_genai.models.builder"
        source = "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-c", f"{folder}/cache"
        options = "--extra_options", "prune_lm_head=true", "hf_token=false"
        subprocess.run(
            [*builder, *source, "-o", folder, "-p", "int4", "-e", "cpu", *options],
            check=True,
            stdout=sys.stderr,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
        )
        onnx.save(onnx.load(f"{folder}/model.onnx"), path)


def minilm_optimized(path: Path, _: Inputs) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    source = str(fetch("minilm", path.parent))
    optimize_model(source, "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
ANY_PICTURE = {"x": {0: "batch", 2: "height", 3: "width"}}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# A name's ending, then the file's form and whether each channel has a scale.
CALIBRATED = {"qop": ("QOperator", True), "qop_tensor": ("QOperator", False), "qdq": ("QDQ", True)}

MODELS: dict[str, Model] = {
    "minilm": Model(partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentence),
    "resnet18": Model(partial(pretrained_timm, "resnet18.a1_in1k"), image),
    "resnet50": Model(partial(pretrained_timm, "resnet50.a1_in1k"), image),
    "mlp": Model(mlp, lambda: {"x": normal(1, 64)}),
    "mobilenetv2": Model(partial(random_timm, "mobilenetv2_100"), image),
    "bert": Model(partial(encoder, "google-bert/bert-base-uncased"), sentence),
    "vit": Model(vit, image),
    "gpt2": Model(gpt2, gpt2_step),
    "efficientnet_b0": Model(partial(random_timm, "efficientnet_b0"), image),
    "convnext_tiny": Model(partial(random_timm, "convnext_tiny"), image),
    "regnety_800mf": Model(partial(random_timm, "regnety_008"), image),
    "resnext50": Model(partial(random_timm, "resnext50_32x4d"), image),
    "inception_v3": Model(partial(random_timm, "inception_v3"), partial(image, 299)),
    "unet": Model(unet, partial(image, 256)),
    "diffusion_unet": Model(
        diffusion_unet, lambda: {"x": normal(1, 4, 64, 64), "time": normal(1, 256)}
    ),
    "ssdlite": Model(ssdlite, partial(image, 320)),
    "resnet18_any_size": Model(
        partial(pretrained_timm, "resnet18.a1_in1k", dynamic=ANY_PICTURE), image
    ),
    "resnet18_dynamo": Model(partial(pretrained_timm, "resnet18.a1_in1k", dynamo=True), image),
    "minilm_dynamo": Model(partial(encoder, MINILM, dynamo=True), sentence),
    "minilm_quantized": Model(minilm_quantized, sentence),
    "minilm_optimized": Model(minilm_optimized, sentence),
    "bilstm": Model(bilstm, lambda length=100: {"x": normal(length, 1, 128)}),
    "whisper_encoder": Model(whisper_encoder, lambda: {"x": normal(1, 80, 3000)}),
    "whisper_decoder": Model(whisper_decoder, whisper_step),
    "t5": Model(t5, translation),
    "detr": Model(detr, partial(image, 480)),
    "piper": Model(partial(download, "rhasspy/piper-voices", PIPER_VOICE), phonemes),
    **{
        f"{name}_{ending}": Model(partial(calibrated, name, *how), image)
        for name in ("resnet50", "mobilenetv2")
        for ending, how in CALIBRATED.items()
    },
    "smollm2_4bit": Model(smollm2_4bit, smollm2_step, with_own_cache),
}


def fetch(name: str, folder: Path = FOLDER) -> Path:
    """Gives the path of a model's file, downloading or exporting it on first use."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".part.onnx") as partial_file:
            unfinished = Path(partial_file.name)
            MODELS[name].write(unfinished, MODELS[name].inputs())
            unfinished.chmod(0o644)
            path.hardlink_to(unfinished)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Download or export the benchmark models.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--folder", type=Path, default=FOLDER)
    arguments = parser.parse_args()
    for name in arguments.names or MODELS:
        print(fetch(name, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
