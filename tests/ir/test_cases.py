"""Each file in cases/ states in its leading comments what must hold for it.

# expect: ok                          or: error line N: word, word
# passes: A,B                         applied first
# has: TEXT    # lacks: TEXT          of the printed result
# run: f(array, ...) == array         before and after the passes, interpreted and compiled
"""

import re
from pathlib import Path

import numpy as np
import pytest

import relaxc

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.py"))


def stated(case, key):
    return re.findall(f"(?m)^# {key}: (.*)$", case.read_text())


def transformed(case):
    module = relaxc.load(case)
    for name in ",".join(stated(case, "passes")).split(","):
        module = module.apply(name) if name else module
    return module


def flat(value):
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in flat(part)]
    return [np.asarray(value)]


def calls(case):
    for line in stated(case, "run"):
        name, arguments, result = re.fullmatch(r"(\w+)\((.*?)\) == (.*)", line).groups()
        yield name, *eval(f"[{arguments}], {result}", {"np": np})


def select(predicate):
    return pytest.mark.parametrize("case", list(filter(predicate, CASES)), ids=lambda c: c.stem)


@select(lambda case: stated(case, "expect") != ["ok"])
def test_is_refused(case):
    line, words = re.fullmatch(r"error line (\d+): (.*)", stated(case, "expect")[0]).groups()
    with pytest.raises(relaxc.Error) as caught:
        transformed(case)
    place, message = str(caught.value).splitlines()[0].split(": error: ", 1)
    assert place.startswith(f"{case}:{line}:")
    assert [word for word in words.split(", ") if word.lower() not in message.lower()] == []


@select(lambda case: stated(case, "expect") == ["ok"])
def test_prints(case):
    module = transformed(case)
    text = module.script()
    assert [part for part in stated(case, "has") if part not in text] == []
    assert [part for part in stated(case, "lacks") if part in text] == []
    again = relaxc.parse(text)
    relaxc.assert_structural_equal(module, again)
    assert again.script() == text


@select(lambda case: stated(case, "run"))
@pytest.mark.parametrize("make", [relaxc.interpret, relaxc.build], ids=["interpreted", "built"])
def test_runs(case, make):
    before = make(relaxc.load(case))
    after = make(transformed(case)) if stated(case, "passes") else before
    given = {name: arguments for name, arguments, _ in calls(case)}
    for name, arguments, expected in calls(case):
        results = [before[name](*arguments)]
        lifted = f"{name}_transform_params"
        if lifted in after:  # every such case has one input before its weights
            weights = after[lifted](*given.get(lifted, [tuple(arguments[1:])]))
            results.append(after[name](arguments[0], *weights))
        elif not name.endswith("_transform_params"):
            results.append(after[name](*arguments))
        for result in results:
            for got, wanted in zip(flat(result), flat(expected), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-6, strict=True)
