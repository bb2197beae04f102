"""Runs an encoder and a decoder, and saves the results into the file that the last argument names.

The models are small and random. The first run exports them beside that file.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForFeatureExtraction

SIZES = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.3}
LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 4}


def load(runner, network, config, **options):
    folder = Path(sys.argv[-1]).parent / network.__name__
    if not folder.exists():
        torch.manual_seed(0)
        network(config).save_pretrained(folder / "torch")
        runner.from_pretrained(folder / "torch", export=True).save_pretrained(folder)
    return runner.from_pretrained(folder, **options)


bert = transformers.BertModel, transformers.BertConfig(**SIZES, **LAYERS)
llama = (
    transformers.LlamaForCausalLM,
    transformers.LlamaConfig(**SIZES, **LAYERS, num_key_value_heads=2),
)
feed = {
    "input_ids": torch.tensor([[5, 6, 7, 8, 9], [0, 0, 11, 12, 13]]),
    "attention_mask": torch.tensor([[1, 1, 1, 1, 1], [0, 0, 1, 1, 1]]),
}
results = {}
for binds in False, True:
    encoder = load(ORTModelForFeatureExtraction, *bert, use_io_binding=binds)
    results[f"states_{binds}"] = encoder(**feed).last_hidden_state
    decoder = load(ORTModelForCausalLM, *llama, use_io_binding=binds)
    results[f"tokens_{binds}"] = decoder.generate(**feed, max_new_tokens=12, pad_token_id=0)
np.savez(sys.argv[-1], **results)
