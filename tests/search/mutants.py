"""Mutants of valid modules must be refused with a place, or else read back and go through a build's
passes. These mutations know the syntax, so more of them pass the reader than a fuzzer's do."""

import argparse
import functools
import os
import random
import re
import resource
import signal
import sys
import traceback
import warnings

import onnx

import relaxc
from search import graphs, modules, seeds
from search.programs import PIPELINE

NUMBERS = [0, 0, 1, 1, -1, -1, 2, 3, -2, 7, 33, 65536, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]
DTYPES = (
    "bool int8 uint8 int4 uint64 float16 bfloat16 float64 float8_e5m2 void handle int8x4".split()
)
WORDS = ["None", "()", "[]", "(1)", "(a, a)", "True", "0.5", 'float("nan")', '"n"', "R.Any"]
TOKEN = re.compile(r'(?<![\w.])(?:-?\d+(?:\.\d+)?|"\w*"|[A-Za-z_][\w.]*)')
SECONDS_EACH = 10
MOST_BYTES = 4 << 30


@functools.cache
def originals(parser):
    return list(seeds.SEEDS[parser]())


def sort_of(token):
    return "number" if token[0] in "-0123456789" else token[0] if token[0] in '"RT' else "name"


def mutate_script(chance, text):
    lines = text.splitlines(keepends=True)
    if len(lines) > 12 and chance.random() < 0.2:
        line = lines.pop(chance.randrange(len(lines)))
        for _ in range(chance.randrange(3)):
            lines.insert(chance.randrange(len(lines)), line)
        return "".join(lines)
    token = chance.choice(list(TOKEN.finditer(text))[6:])
    other = chance.choice([text, chance.choice(originals("script")).decode()])
    choices = [word for word in TOKEN.findall(other) if sort_of(word) == sort_of(token[0])]
    if sort_of(token[0]) == "number":
        choices = NUMBERS
    elif re.match(r'"(u?int|float)', token[0]):
        return text.replace(token[0], f'"{chance.choice(DTYPES)}"', chance.choice([1, 99]))
    new = chance.choice(choices if choices and chance.random() < 0.9 else WORDS)
    return f"{text[: token.start()]}{new}{text[token.end() :]}"


def places_in(message):
    """Each number and string of a protobuf message, as (container, key, field name)."""
    for field, value in message.ListFields():
        is_list = not isinstance(value, str | bytes) and hasattr(value, "append")
        for at, item in enumerate(value if is_list else [value]):
            if hasattr(item, "ListFields"):
                yield from places_in(item)
            else:
                yield message, field.name, at if is_list else None, item


def mutate_onnx(chance, data):
    model = onnx.ModelProto.FromString(data)
    places = list(places_in(model))
    numbers = [place for place in places if not isinstance(place[3], str)]
    message, name, at, old = chance.choice(chance.choice([places, numbers, numbers]))
    other = onnx.ModelProto.FromString(chance.choice(originals("onnx")))
    if isinstance(old, str) or (isinstance(old, bytes) and name != "raw_data"):
        alike = [p[3] for p in [*places, *places_in(other)] if p[1] == name]
        new = chance.choice([*alike, old[:0]])
    elif isinstance(old, bytes):
        start = chance.randrange(len(old) // 8 + 1) * 8
        word = chance.choice(NUMBERS).to_bytes(8, "little", signed=True)
        new = (old[:start] + word + old[start + 8 :])[: len(old)]
    else:
        is_code = name in ("elem_type", "data_type", "version", "type")
        new = chance.randrange(27) if is_code else chance.choice(NUMBERS)
    try:
        if at is None:
            setattr(message, name, new)
        elif chance.random() < 0.2:
            del getattr(message, name)[at]
        else:
            getattr(message, name)[at] = new
    except ValueError:  # too large for the field
        return data
    return model.SerializeToString()


def mutant(seed):
    chance = random.Random(seed)
    parser, mutate = ("onnx", mutate_onnx) if seed % 2 else ("script", mutate_script)
    source = chance.choice(originals(parser))
    source = source if seed % 2 else source.decode()
    if chance.random() < 0.1 and seed % 2:
        source = graphs.model_of([graphs.Graph(seed, False)]).SerializeToString()
    elif chance.random() < 0.1 and not seed % 2:
        source = modules.script_of([modules.Module(seed)])
    for _ in range(chance.choice([1, 1, 2, 3])):
        source = mutate(chance, source)
    return source


def check(source):
    """Gives how far the mutant got."""
    stage = "refused"
    try:
        module = relaxc.parse(source)
        stage = "read"
        relaxc.assert_structural_equal(relaxc.parse(module.script()), module)
        stage = "refused by a pass"
        for spelling in PIPELINE:
            module = module.apply(spelling)
        stage = "lowered"
        module.verify()
    except relaxc.Error as error:
        located = re.match(r"<string>(:\d+:\d+|: .*)?: error: ", str(error))
        assert stage.startswith("refused") and located, f"{stage}: {error}"
        assert not re.search("internal error|out of memory", str(error)), f"{stage}: {error}"
    return stage


def search(first, count):
    """Runs in a child process, which it starts anew after a crash or a hang. Gives the faults."""
    faults = 0
    for parser in ("script", "onnx"):
        originals(parser)
    while count > 0:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
            for seed in range(first, first + count):
                signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)
                try:
                    check(mutant(seed))
                except Exception:
                    print(f"seed {seed}: {traceback.format_exc(0)[:500]}", flush=True)
                    os._exit(1)
                os.write(writer, b".")
            os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            done = len(pipe.read())
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            print(f"seed {first + done}: {signal.strsignal(os.WTERMSIG(status))}", flush=True)
        faults += bool(status)
        first, count = first + done + 1, count - done - 1
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["RELAXC_VERIFY_PASSES"] = "1"
    found = search(args.seed, args.count)
    print(
        f"{args.count:,} mutants in {sum(os.times()[:4]) / 60:.1f} minutes of CPU: {found} faults"
    )
    sys.exit(bool(found))
