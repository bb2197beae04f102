"""relaxc.llm against transformers. RELAXC_UPDATE=1 records the logits that other tests use."""

import json
import os

import numpy as np
import pytest
import torch
import transformers
from tiny_models import CONFIGS, ENDS, RECORDED, TEXT, logits_by_pieces, write_model

import relaxc.llm
from relaxc.llm._config import read_config

SMOL = os.environ.get("RELAXC_TEST_LLM", "HuggingFaceTB/SmolLM2-135M-Instruct")


def reference(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return model.requires_grad_(False)


def expected_logits(model):
    # Each start on its own, since a longer text may have other rotary frequencies.
    return np.array([model(torch.tensor([TEXT[:end]])).logits[0, -1].numpy() for end in ENDS])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_family_matches_transformers(tmp_path, name):
    theirs = reference(write_model(tmp_path, name))
    found = logits_by_pieces(relaxc.llm.load(tmp_path, threads=1))
    np.testing.assert_allclose(found, expected_logits(theirs), atol=1e-4)
    # The same model, as today's transformers describes it.
    written = json.loads((tmp_path / "config.json").read_text())
    theirs.config.save_pretrained(tmp_path)
    assert read_config("", json.loads((tmp_path / "config.json").read_text())) == read_config(
        "", written
    )


def test_the_recorded_logits_are_those_of_transformers(tmp_path):
    logits = {
        name: expected_logits(reference(write_model(tmp_path / name, name))) for name in CONFIGS
    }
    if os.environ.get("RELAXC_UPDATE"):
        np.savez_compressed(RECORDED, **logits)
    for name, recorded in np.load(RECORDED).items():
        np.testing.assert_allclose(recorded, logits[name], atol=2e-5)


@pytest.mark.full
def test_greedy_text_equals_that_of_transformers():
    messages = [
        {"role": "user", "content": "Write a long story about a lighthouse keeper. 灯台 🌊"}
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    theirs = reference(SMOL).generate(**prompt, max_new_tokens=200, do_sample=False)
    theirs = theirs[0, prompt["input_ids"].shape[1] :]
    assert len(theirs) == 200
    ours = "".join(relaxc.llm.load(SMOL, context=256).chat(messages, 200))
    assert ours == tokenizer.decode(theirs, skip_special_tokens=True)
