"""relaxc.llm and relaxc-chat, on tiny models. tests/peers compares more with transformers."""

import io
import json
import os
import shutil
import sys

import numpy as np
import pytest
from conftest import ROOT
from native import STRICT, build_flags, run
from safetensors.numpy import load_file, save_file
from tiny_models import CONFIGS, RECORDED, TEXT, logits_by_pieces, write_model, write_tokenizer

import relaxc
import relaxc.llm
from relaxc.llm import _build, _decoder, chat
from relaxc.llm._sampling import Sampler
from relaxc.llm._text import Tokenizer, checked_messages, until_any


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tokenizer(write_model(tmp_path_factory.mktemp("llama")))


@pytest.fixture
def model(folder):
    return relaxc.llm.load(folder, threads=1)


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


# ---- Logits ----

QUICK = "llama", "gemma3", "phi3_long"


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.full) for n in CONFIGS]
)
def test_logits_are_those_of_transformers(tmp_path, name):
    form = {"gemma3": {"dtype": "float16", "shards": 3}, "phi3_long": {"dtype": "float32"}}
    model = relaxc.llm.load(write_model(tmp_path, name, **form.get(name, {})), threads=2)
    for _ in range(2):  # the second time, over a used cache
        np.testing.assert_allclose(logits_by_pieces(model), np.load(RECORDED)[name], atol=1e-4)


def test_a_tied_table_may_be_saved_under_either_name_or_both(copy):
    path = copy / "model.safetensors"
    weights = load_file(path)
    table = weights.pop("model.embed_tokens.weight")

    def logits(tables):
        save_file({**weights, **tables}, path)
        return relaxc.llm.load(copy, threads=1).forward(TEXT)

    wanted = np.load(RECORDED)["llama"][-1]
    np.testing.assert_allclose(logits({"lm_head.weight": table}), wanted, atol=1e-4)
    both = {"model.embed_tokens.weight": table, "lm_head.weight": -table}
    np.testing.assert_allclose(logits(both), -wanted, atol=1e-4)
    save_file(dict.fromkeys(both, table), path)
    assert len(set(_build.Weights([path]).tables(is_tied=True))) == 1


def test_mistral_may_have_windows_in_only_some_layers(tmp_path):
    write_model(tmp_path, "mistral", layer_types=["full_attention", "sliding_attention"])
    layers = _build._read_config(_build.Checkpoint(tmp_path)).layers
    assert [layer.window for layer in layers] == [None, 5]


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_the_fields_of_an_unused_window_may_hold_anything(copy, family):
    edit(copy / "config.json", model_type=family, sliding_window=0, max_window_layers=None)
    assert [each.window for each in _build._read_config(_build.Checkpoint(copy)).layers] == [
        None
    ] * 2


def test_a_long_prompt_is_read_in_chunks(model):
    ids = (TEXT * 8)[:301]
    whole = model.forward(np.array([ids]))
    model.reset()
    model.forward(ids[:200])
    np.testing.assert_allclose(whole, model.forward(ids[200:]), atol=1e-4)
    assert model.position == 301


def test_layers_share_their_kernels(tmp_path):
    def kernels(layers):
        checkpoint = _build.Checkpoint(
            write_model(tmp_path, hidden_size=256, num_hidden_layers=layers)
        )
        weights = _build.Weights(checkpoint.weight_files())
        module = _build._trace(_build._read_config(checkpoint), weights, "int4")
        return len(module.explain(quantize="int4")["kernels"])

    assert kernels(2) == kernels(5)


def test_a_second_load_needs_no_tracing_until_the_weights_change(copy, monkeypatch):
    first = relaxc.llm.load(copy).forward(TEXT)
    monkeypatch.setattr(_decoder, "trace", None)
    np.testing.assert_array_equal(relaxc.llm.load(copy, context=50).forward(TEXT), first)
    write_model(copy, seed=1)
    with pytest.raises(TypeError, match="not callable"):
        relaxc.llm.load(copy)


def test_a_quantized_model_runs_from_c_as_in_python(tmp_path):
    quantize, error = "int8", 0.04
    folder = write_model(tmp_path / "model", hidden_size=192, num_hidden_layers=1, eos_token_id=[])
    model = relaxc.llm.load(folder, quantize, threads=1)
    exact = relaxc.llm.load(folder).forward(TEXT)
    assert error / 20 < np.linalg.norm(model.forward(TEXT) - exact) / np.linalg.norm(exact) < error
    assert (
        chat.main([str(folder), "--quantize", quantize, "--export", str(tmp_path / "llm.so")]) == 0
    )
    program, source = tmp_path / "generate", ROOT / "examples" / "generate_tokens.c"
    run("cc", *STRICT, *build_flags(), f"-I{tmp_path}", source, tmp_path / "llm.so", "-o", program)
    assert run(program, 12, *TEXT).split() == list(map(str, model.generate(TEXT, 12)))
    run(program, 1, 260, status=1)
    for wrong in ([2, "hello"], [2, -1], ["2x", 1], [2**63 - 1, 1]):
        run(program, *wrong, status=2)


def test_an_exported_model_stops_where_its_tokenizer_would(copy, model):
    answer = list(model.generate(TEXT, 6))
    edit(copy / "config.json", eos_token_id=259)
    edit(copy / "tokenizer.json", added_tokens=[{"id": answer[3], "content": "</s>"}])
    relaxc.llm.export(copy, copy / "llm.so")
    program, source = copy / "generate", ROOT / "examples" / "generate_tokens.c"
    run("cc", *STRICT, *build_flags(), f"-I{copy}", source, copy / "llm.so", "-o", program)
    assert run(program, 6, *TEXT).split() == list(map(str, answer[: answer.index(answer[3])]))


@pytest.mark.full
@pytest.mark.skipif(bool(build_flags()), reason="instrumentation takes memory")
def test_a_build_does_not_hold_the_checkpoint(tmp_path):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 16}
    checkpoint = write_model(tmp_path, **sizes) / "model.safetensors"
    script = """
import re, sys, relaxc.llm, relaxc.llm._decoder
peak = lambda: int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
before = peak()
relaxc.llm.load(sys.argv[1], "int4")
print((peak() - before) * 1024)
"""
    # The built weights are 28% of it.
    assert int(run(sys.executable, "-c", script, tmp_path)) < 0.4 * checkpoint.stat().st_size


# ---- Generating ----


def test_generate_follows_forward_and_stops(model):
    wanted, logits = [], model.forward(TEXT)
    for _ in range(6):
        wanted.append(int(logits.argmax()))
        logits = model.forward(wanted[-1])
    assert list(model.generate(TEXT, 6)) == wanted
    assert model.statistics.prompt_tokens == 1  # the cache held the rest
    assert list(model.generate(TEXT, 6, stop=wanted[3])) == wanted[: wanted.index(wanted[3])]
    assert list(model.generate(TEXT, 6, stop=None, top_p=None, temperature=None)) == wanted
    assert list(model.generate(TEXT, 10**30, stop=np.array(wanted[:1]))) == []
    assert list(model.generate(TEXT, 0)) == []
    assert model.statistics == relaxc.llm.Statistics()
    model.stop_tokens = [wanted[0]]
    assert list(model.generate(TEXT, 6)) == []


def test_a_seed_repeats_an_answer(model):
    answers = [list(model.generate(TEXT, 12, temperature=1.5, seed=seed)) for seed in (1, 2, 1)]
    assert answers[0] == answers[2] != answers[1]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "odds"),
    [
        (1, None, 1, [1, 4, 2, 3, 0]),
        (0.5, 0, 1, [1, 16, 4, 9, 0]),
        (1, 2, 1, [0, 4, 0, 3, 0]),
        (1, None, 0.75, [0, 4, 2, 3, 0]),
        (1, 3, 0.75, [0, 4, 0, 3, 0]),
        (1, 9, 0.01, [0, 1, 0, 0, 0]),
        (1e-310, None, 1, [0, 1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_at_their_odds(temperature, top_k, top_p, odds):
    sampler, logits = (
        Sampler(temperature, top_k, top_p, 0),
        np.float32([*np.log([1, 4, 2, 3]), -np.inf]),
    )
    counts = np.bincount([sampler(logits) for _ in range(2000)], minlength=5)
    assert list(counts > 0) == [each > 0 for each in odds]
    np.testing.assert_allclose(counts / 2000, np.divide(odds, sum(odds)), atol=0.03)


def test_text_comes_in_whole_characters(model):
    pieces = list(model.tokenizer.stream([*"aé🌊".encode(), 257, *b"b", 0xE2]))
    assert pieces == ["a", "é", "🌊", "b", "\N{REPLACEMENT CHARACTER}"]


def test_characters_stay_whole_after_a_prompt_of_byte_tokens(copy):
    """As in Llama 2, Mistral, Gemma and Phi-3, which spell rare characters in bytes."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    edit(
        copy / "tokenizer.json",
        pre_tokenizer=None,
        decoder={"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        model={"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True},
    )
    tokenizer = Tokenizer(_build.Checkpoint(copy))
    for prompt in ("你好吗", "🌊🌊é", "🌊🌊🌊a", ""):
        assert list(tokenizer.stream("世界".encode(), list(prompt.encode()))) == ["世", "界"]


def test_a_stop_string_may_span_pieces():
    assert list(until_any(iter(["ab", "c<", "/x", "y<", "/e", "nd> z"]), ["</end>"])) == [
        "ab",
        "c",
        "</x",
        "y",
    ]
    assert list(until_any(iter(["a", "b"]), ["bc"])) == ["a", "b"]


def test_chat_applies_the_template_and_reads_each_turn_once(model):
    ids = [256, *b"u:Hi", 257, *b"a:"]
    wanted = bytes(t for t in model.generate(ids, 9) if t < 256).decode(errors="replace")
    model.reset()
    assert "".join(model.chat("Hi", 9)) == wanted
    assert model.statistics.prompt_tokens == len(ids)
    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    list(model.chat(turns, 1))
    assert model.statistics.prompt_tokens == len("Hi.u:Hi.a:")


def test_messages_may_be_an_iterator_or_have_parts_or_calls(model):
    wanted = list(model.chat("Hi", 9))
    assert list(model.chat(iter([{"role": "user", "content": "Hi"}]), 9)) == wanted
    parts = [{"type": "text", "text": text} for text in "Hi"]
    assert list(model.chat([{"role": "user", "content": parts}], 9)) == wanted
    calls = [{"role": "assistant", "tool_calls": []}, {"role": "tool", "content": [1, 2]}]
    assert checked_messages(calls) == calls


def test_a_template_may_mark_what_is_trained_on(copy):
    write_tokenizer(copy, "a {%- generation %}\n{{ 'generation' }}{% endgeneration -%} b")
    assert Tokenizer(_build.Checkpoint(copy)).render([], {}) == "agenerationb"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{{ raise_exception('roles must alternate') }}", "failed: roles must alternate"),
        ("{% for %}", "failed"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
    ],
)
def test_a_template_that_fails_says_so(copy, template, message):
    with pytest.raises(relaxc.Error, match=message):
        relaxc.llm.load(write_tokenizer(copy, template)).chat("Hi")


def test_the_command_answers_each_line(folder, model, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "stdin", io.StringIO(f"Hi\n{'long' * 20}\n/reset\nHi\n/exit\nunread\n")
    )
    flags = "--quantize=none", "--temperature=0", "--max-tokens=5", "--context=60"
    assert chat.main([str(folder), *flags]) == 0
    out, err = capsys.readouterr()
    assert out == 2 * ("".join(model.chat("Hi", 5)) + "\n")
    assert err.count("wrote 5 at") == 2 and "context of 60 tokens is full" in err
    assert chat.main([str(folder / "absent")]) == 1
    assert "is not a folder" in capsys.readouterr().err


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stdin", "flags", "status", "out"),
    [
        (Terminal, [], 0, "> a\n> a\n> "),
        (io.StringIO, [], 130, "a\n"),
        (Terminal, ["-pHi"], 130, "a\n"),
    ],
)
def test_ctrl_c_stops_an_answer_or_a_script(folder, monkeypatch, capsys, stdin, flags, status, out):
    def interrupted(*args, **how):
        yield "a"
        raise KeyboardInterrupt

    monkeypatch.setattr(relaxc.llm.LanguageModel, "chat", interrupted)
    monkeypatch.setattr(sys, "stdin", stdin("Hi\nHi\n"))
    assert chat.main([str(folder), "--quantize=none", *flags]) == status
    assert capsys.readouterr().out == out


def test_the_command_takes_any_input_and_output(folder, monkeypatch, capsys):
    command = [str(folder), "--quantize=none", "--max-tokens=1"]
    monkeypatch.setattr(sys, "stdin", None)
    assert chat.main(command) == 0
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"caf\xe9\n"), "utf-8"))
    assert chat.main(command) == 1
    assert "not valid Unicode" in capsys.readouterr().err
    monkeypatch.setattr(sys, "stdin", Terminal("caf\udce9\nHi\n"))
    assert chat.main(command) == 0
    err = capsys.readouterr().err
    assert "not valid Unicode" in err and "[read" in err
    monkeypatch.setattr(relaxc.llm.LanguageModel, "chat", lambda *args, **how: iter(["café"]))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert chat.main([*command, "-pHi"]) == 0
    assert sys.stdout.buffer.getvalue() == b"caf?\n"


@pytest.mark.parametrize("is_pipe", [True, False])
def test_output_that_cannot_be_written_ends_the_command(folder, monkeypatch, capsys, is_pipe):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:  # closing flushes, as exit does
        monkeypatch.setattr(sys, "stdout", pipe if is_pipe else full)
        assert chat.main([str(folder), "--quantize=none", "--max-tokens=1", "-pHi"]) == 1
    assert ("error" in capsys.readouterr().err) != is_pipe


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--top-p=2", "top_p"), ("--max-tokens=-1", "max_tokens"), ("-pHi", "no chat template")],
)
def test_the_command_refuses_before_it_builds(copy, monkeypatch, capsys, flag, message):
    monkeypatch.setattr(_build, "_load", None)
    assert chat.main([str(write_tokenizer(copy, None)), flag]) == 1
    assert message in capsys.readouterr().err


# ---- Refusals ----


def test_the_built_function_checks_its_caches_length(model):
    with pytest.raises(relaxc.Error):
        model._main(np.array([TEXT[:3]]), relaxc.Shape([6]), model._new_caches(8))


def test_a_full_context_changes_nothing(folder):
    model = relaxc.llm.load(folder, context=16)
    model.forward(TEXT[:15])
    with pytest.raises(relaxc.llm.ContextFull, match="16 tokens is full: the text would have 17"):
        model.forward(TEXT[15:17])
    np.testing.assert_allclose(model.forward(TEXT[15:16]), np.load(RECORDED)["llama"][3], atol=1e-4)
    answer = model.generate(TEXT[:15])
    assert len([next(answer), next(answer)]) == 2
    with pytest.raises(relaxc.llm.ContextFull):
        next(answer)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.forward([]), "at least one token"),
        (lambda m: m.forward([260]), "260 is outside the vocabulary of 260"),
        (lambda m: m.forward([-1]), "-1 is outside"),
        (lambda m: m.forward([1.0]), "one row of integers"),
        (lambda m: m.forward([[1], [2]]), "one row of integers"),
        (lambda m: m.generate([1], temperature=-1), "temperature"),
        (lambda m: m.generate([1], top_p=0), "top_p"),
        (lambda m: m.generate([1], top_k=-1), "top_k"),
        (lambda m: m.generate([1], 2.5), "max_tokens must be an integer"),
        (lambda m: m.generate("a\udc80"), "not valid Unicode"),
        (lambda m: m.chat(["Hi"]), "messages are a list of"),
        (lambda m: m.chat({"role": "user", "content": "Hi"}), "messages are a list of"),
        (lambda m: m.chat([]), "messages are a list of"),
        (lambda m: m.chat(None), "messages are a list of"),
        (lambda m: m.chat([{"role": "user", "text": "Hi"}]), "has no content"),
        (lambda m: m.chat([{"role": "user", "content": None}]), "has no content"),
        (lambda m: m.chat([{"role": "user", "content": [{"type": "image"}]}]), "only be text"),
        (lambda m: m.forward([[1], [2, 3]]), "one row of integers"),
        (lambda m: m.reset(None), "cannot keep None"),
        (lambda m: m.generate([1], temperature="1"), "temperature must be a number"),
        (lambda m: m.generate([1], top_p="1"), "top_p must be a number"),
        (lambda m: m.generate([1], max_new_tokens=1), "no keyword 'max_new_tokens'; .*max_tokens"),
        (lambda m: m.generate("a", stop=b","), "takes strings and token ids"),
        (lambda m: m.generate("a", stop=[1.5]), "takes strings and token ids"),
        (lambda m: m.generate("a", stop=[[1, 2]]), "takes strings and token ids"),
        (lambda m: m.generate([1], stop="x"), "needs a prompt of text"),
        (lambda m: [m.reset() for _ in m.generate(TEXT, 3)], "another text"),
    ],
)
def test_wrong_calls_are_refused(model, call, message):
    with pytest.raises(relaxc.Error, match=message):
        call(model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]},
            r"'gpt2' \(GPT2LMHeadModel\) is not supported",
        ),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ({"quantization_config": {"bits": 4}}, "quantized already"),
        ({"model_type": None}, "'model_type' is missing"),
        ({"hidden_size": None}, "'hidden_size' is missing"),
        ({"vocab_size": "260"}, "'vocab_size' must be a positive integer"),
        ({"num_key_value_heads": 3}, "cannot share"),
        ({"num_hidden_layers": 10**9}, "more than"),
        ({"hidden_act": "mish"}, "'mish' is not supported"),
        ({"rope_scaling": {"type": "spiral"}}, "'spiral' is not among"),
        ({"rope_scaling": {"type": "linear"}}, "'factor' is missing"),
        ({"num_hidden_layers": 3}, "lack 'model.layers.2.input_layernorm.weight'"),
        ({"num_hidden_layers": 1}, "'model.layers.1.* is not part of"),
        ({"tie_word_embeddings": False}, "lack 'lm_head.weight'"),
        (
            {"intermediate_size": 32},
            r"gate_proj.* \[96, 64\], but config.json calls for .* \[32, 64\]",
        ),
    ],
)
def test_a_wrong_config_is_refused(copy, changes, message):
    edit(copy / "config.json", **changes)
    with pytest.raises(relaxc.Error, match=message):
        relaxc.llm.load(copy)


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("config.json", None, "cannot read .*config.json"),
        ("config.json", 30, "config.json' is not valid JSON"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", 0, "model.safetensors' is not a valid safetensors file"),
        ("model.safetensors", -1, "model.safetensors' is not a valid safetensors file"),
        ("tokenizer.json", None, "tokenizer.json' is missing"),
        ("tokenizer.json", 30, "tokenizer.json' is not a valid tokenizer"),
    ],
)
def test_a_missing_or_damaged_file_is_named(copy, name, keep, message):
    if keep is None:
        (copy / name).unlink()
    else:
        (copy / name).write_bytes((copy / name).read_bytes()[:keep])
    with pytest.raises(relaxc.Error, match=message):
        relaxc.llm.load(copy).chat("Hi")


def test_shards_must_be_there_and_in_the_folder(tmp_path):
    (write_model(tmp_path, shards=2) / "model-1.safetensors").unlink()
    with pytest.raises(relaxc.Error, match="model-1.safetensors' is missing"):
        relaxc.llm.load(tmp_path)
    edit(tmp_path / "model.safetensors.index.json", weight_map={"w": "../other.safetensors"})
    with pytest.raises(relaxc.Error, match="in its own folder"):
        relaxc.llm.load(tmp_path)
    edit(tmp_path / "model.safetensors.index.json", weight_map={})
    with pytest.raises(relaxc.Error, match="lists no weights"):
        relaxc.llm.load(tmp_path)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_clone_without_its_large_files_says_so(tmp_path, shards):
    for path in write_model(tmp_path, shards=shards).glob("*.safetensors"):
        path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(relaxc.Error, match="git lfs pull"):
        relaxc.llm.load(tmp_path)


def test_a_folder_may_be_given_from_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    assert _build.Checkpoint(f"~/{folder.name}").folder == folder


def test_a_missing_package_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(relaxc.Error, match=r"needs tokenizers; .*pip install '.\[llm\]'"):
        Tokenizer(_build.Checkpoint(folder))


def test_a_name_goes_to_the_hub(folder, model, monkeypatch):
    asked = []

    def download(name, allow_patterns):
        asked.append((name, any("safetensors" in each for each in allow_patterns)))
        if name != "maker/tiny":
            raise OSError("404")
        return str(folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    np.testing.assert_array_equal(
        relaxc.llm.load("maker/tiny", threads=1).forward(TEXT), model.forward(TEXT)
    )
    assert asked == [("maker/tiny", False), ("maker/tiny", True)]
    with pytest.raises(relaxc.Error, match="'maker/other' is no folder, and the hub .*404"):
        relaxc.llm.load("maker/other")
