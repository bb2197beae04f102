"""Random sequences of schedule primitives. Each gives the unscheduled result, or is refused.

    python -m search.schedules 5000 [--seed N] [--builds EVERY]

The kernels hold small whole numbers, so that no order of a sum changes its result.
"""

import argparse
import collections
import random
import re

import numpy as np

import relaxc
from relaxc.ir import IRModule
from relaxc.ir.schedule import Schedule, ScheduleError

HEAD = """
@I.ir_module
class Module:
    @T.prim_func(s_tir=True, private=True)
    def kernel(a: T.handle, b: T.handle, out: T.handle):
        n = T.{size_type}()
        A = T.match_buffer(a, ({rows}, {columns}), "float32")
        B = T.match_buffer(b, ({columns}, {columns}), "float32")
        Out = T.match_buffer(out, ({rows}, {columns}), "float32")
{body}

    @R.function
    def main(a: R.Tensor(({outer}, {columns}), "float32"), b: R.Tensor(({columns}, {columns}), "float32")):
        n = T.int64()
        return R.call_tir(Module.kernel, (a, b), R.Tensor(({outer}, {columns}), "float32"))
"""

# Each gives the axes beyond i and j, the init and the value, for inputs x and y of R rows and C columns.
STAGES = {
    "add": ("", None, "{x}[vi, vj] + {y}[vi, vj]"),
    "relu": ("", None, "T.max({x}[vi, vj], T.float32(0))"),
    "bias": ("", None, "{x}[vi, vj] - B[0, vj]"),
    "flip": ("", None, "{x}[vi, {C} - 1 - vj]"),
    "halve": ("", None, "{x}[vi // 2, vj] + T.float32(1)"),
    "roll": ("", None, "{x}[vi, (vj + 2) % {C}]"),
    "stencil": (
        "",
        None,
        "T.if_then_else(vi > 0, {x}[vi - 1, vj], T.float32(0)) + {x}[vi, T.min(vj + 1, {C} - 1)]",
    ),
    "product": ("{C}", "0", "{z}[vi, vj] + {x}[vi, vk] * B[vk, vj]"),
    "from_input": ("{C}", "{y}[vi, vj]", "{z}[vi, vj] + {x}[vi, vk]"),
    "window": ("3", "-999", "T.max({z}[vi, vj], {x}[vi, T.min(vj + vk, {C} - 1)])"),
    "two_axes": ("2 {C}", "1", "{z}[vi, vj] + {x}[vi, vl] * B[T.min(vk, {C} - 1), vj]"),
}
# These go on from what their buffer holds, in ways that most primitives must refuse.
UPDATES = {
    "scale": ("", None, "{z}[vi, vj] * T.float32(2)"),
    "scan": ("", None, "{z}[vi, vj] + {z}[vi, T.max(vj - 1, 0)]"),
    "wave": ("", None, "{z}[T.max(vi - 1, 0), T.min(vj + 1, {C} - 1)] + T.float32(1)"),
    "horner": ("3", None, "{z}[vi, vj] * T.float32(-1) + {x}[vi, T.min(vk, {C} - 1)]"),
    "accumulate": ("{C}", None, "{z}[vi, vj] + {x}[vi, vk]"),
}


def write_stage(rng, name, stage, **fields):
    more, init, value = stage
    extents = [fields["R"], fields["C"], *more.format(**fields).split()]
    axes = "ijkl"[: len(extents)]
    lines = [
        f"for {', '.join(axes)} in T.grid({', '.join(map(str, extents))}):",
        f'    with T.sblock("{name}"):',
        f'        {", ".join("v" + x for x in axes)} = T.axis.remap("{"SSRR"[: len(axes)]}", [{", ".join(axes)}])',
    ]
    if stage in UPDATES.values() and rng.random() < 0.3:
        lines.append("        T.where((i + j) % 3 != 1)")
    if init:
        start = init.format(**fields) if "[" in init else f"T.float32({init})"
        lines += ["        with T.init():", f"            {fields['z']}[vi, vj] = {start}"]
    return [*lines, f"        {fields['z']}[vi, vj] = {value.format(**fields)}"]


def make_program(rng):
    """Gives a module and its inputs."""
    rows, columns = rng.choice([1, 4, 6, 7, 12]), rng.choice([2, 4, 5, 8, 9, 16])
    symbolic = rng.random() < 0.25
    sizes = {"R": "n" if symbolic else rows, "C": columns}
    count = rng.randint(1, 4)
    buffers, lines = ["A"], []
    for at in range(count):
        z = "Out" if at == count - 1 else f"T{at}"
        if z != "Out":
            lines.insert(0, f'{z} = T.sblock_alloc_buffer(({sizes["R"]}, {columns}), "float32")')
        x, y = buffers[-1] if rng.random() < 0.85 else rng.choice(buffers), rng.choice(buffers)
        lines += write_stage(rng, f"s{at}", rng.choice([*STAGES.values()]), x=x, y=y, z=z, **sizes)
        buffers.append(z)
        if rng.random() < 0.2:
            target = rng.choice(buffers[1:])
            update = rng.choice([*UPDATES.values()])
            lines += write_stage(rng, f"u{at}", update, x="A", y="A", z=target, **sizes)
    text = HEAD.format(
        size_type="int64",
        rows=sizes["R"],
        outer='"n"' if symbolic else rows,
        columns=columns,
        body="\n".join(" " * 8 + line for line in lines),
    ).replace(
        'R.call_tir(Module.kernel, (a, b), R.Tensor(("n"',
        "R.call_tir(Module.kernel, (a, b), R.Tensor((n",
    )
    values = np.random.default_rng(rng.getrandbits(32))
    shapes = [(rows, columns), (columns, columns)]
    return IRModule.parse(text), [values.integers(-2, 3, s).astype("float32") for s in shapes]


LAYOUTS = [
    lambda i, j: (j, i),
    lambda i, j: (i, j // 4, j % 4),
    lambda i, j: (j // 2, i, j % 2),
    lambda i, j: (i * 16 + j,),
    lambda i, j: (i + j, j),
    lambda i, j: (i, j // 2),
    lambda i, j: (i + j,),
]


def take_step(rng, sch, gpu):
    """Calls a primitive, with arguments that are often right. Gives its name."""
    blocks = sch.get_child_blocks(sch.get_sblock("root"))
    block = rng.choice(blocks)
    loops = sch.get_loops(block) or [sch.add_unit_loop(block)]
    at = rng.randrange(len(loops))
    loop = loops[at]

    def loop_of(neighbours):
        return rng.choice(sch.get_loops(rng.choice(neighbours or blocks)) or [loop])

    def relayout():
        written = sch.get(block).body[0].buffer
        if written not in sch.mod["kernel"].params:
            sch.transform_layout(block, ("write", 0), rng.choice(LAYOUTS), rng.choice([None, 7]))

    factors = rng.choice(
        [[None, 2], [None, 3], [None, 4], [2, None], [2, None, 2], [4, 4], [None, 8]]
    )
    axis = rng.choice(["blockIdx.x", "threadIdx.x", "threadIdx.y"] if gpu else ["vthread.x"])
    steps = {
        "split": lambda: sch.split(loop, factors),
        "fuse": lambda: sch.fuse(*loops[at : at + rng.randint(2, 3)]),
        "reorder": lambda: sch.reorder(*rng.sample(loops, rng.randint(1, len(loops)))),
        "parallel": lambda: sch.parallel(loop),
        "vectorize": lambda: sch.vectorize(rng.choice([loop, loops[-1], loops[-1]])),
        "unroll": lambda: sch.unroll(loop),
        "bind": lambda: sch.bind(loop, axis),
        "compute_inline": lambda: sch.compute_inline(block),
        "reverse_compute_inline": lambda: sch.reverse_compute_inline(block),
        "compute_at": lambda: sch.compute_at(
            block, loop_of(sch.get_consumers(block)), rng.random() < 0.3
        ),
        "reverse_compute_at": lambda: sch.reverse_compute_at(
            block, loop_of(sch.get_producers(block))
        ),
        "cache_read": lambda: sch.cache_read(
            block, rng.randrange(2), rng.choice(["local", "shared"])
        ),
        "cache_write": lambda: sch.cache_write(block, 0, "local"),
        "decompose_reduction": lambda: sch.decompose_reduction(block, loop),
        "rfactor": lambda: sch.rfactor(rng.choice(loops[-2:]), rng.randint(-1, 2)),
        "set_scope": lambda: sch.set_scope(block, 0, "local"),
        "transform_layout": relayout,
        "annotate": lambda: sch.annotate(rng.choice([block, block, loop]), "note", 1),
    }
    often = "split split reorder compute_at compute_at reverse_compute_at reverse_compute_at"
    name = rng.choice([*steps, *often.split(), *["bind"] * 4 * gpu])
    try:
        steps[name]()
    except ScheduleError:
        return name, False
    return name, True


def backward(text):
    """Runs each loop whose turns are said to be independent from its end."""

    def turn_round(match):
        indent, var, extent = match.groups()
        return f"{indent}for {var}_back in range({extent}):\n{indent}    {var} = {extent} - 1 - {var}_back"

    def spell_out(match):  # T.axis.remap takes only the variables of loops
        indent, axes, kinds, values = match.groups()
        return "\n".join(
            f"{indent}{axis} = T.axis.{kind}(9999, {value})"
            for axis, kind, value in zip(axes.split(", "), kinds, values.split(", "), strict=True)
        )

    loop = r"( +)for (\w+) in T\.(?:parallel|vectorized|thread_binding)\((.*?)(?:, \w+=.*)?\):"
    text = re.sub(r'( +)(.*) = T.axis.remap\("(\w+)", \[(.*)\]\)', spell_out, text)
    return re.sub(loop, turn_round, text)


def check(seed, build=None, counts=None):
    """`build` names a target to build the result for."""
    rng = random.Random(seed)
    mod, inputs = make_program(rng)
    expected = relaxc.interpret(mod)["main"](*inputs)
    sch = Schedule(mod)
    for _ in range(rng.randint(2, 14)):
        outcome = take_step(rng, sch, build == "opencl")
        if counts is not None:
            counts[outcome] += 1
    models = [relaxc.interpret(sch.mod), relaxc.interpret(relaxc.parse(backward(sch.mod.script())))]
    models += [relaxc.build(sch.mod, target=build)] if build else []
    for model in models:
        np.testing.assert_array_equal(model["main"](*inputs), expected, f"seed {seed}\n{sch.mod}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--builds", type=int, default=10, help="build one sequence in so many")
    parser.add_argument("--target", default="native")
    args = parser.parse_args()
    counts, faults = collections.Counter(), 0
    for seed in range(args.seed, args.seed + args.count):
        try:
            check(seed, args.target if seed % args.builds == 0 else None, counts)
        except (AssertionError, relaxc.Error) as error:
            faults += 1
            print(f"seed {seed}: {str(error).strip()[: 4000 if args.count == 1 else 200]}")
    for name in sorted({name for name, _ in counts}):
        print(f"{name}: {counts[name, True]} taken, {counts[name, False]} refused")
    raise SystemExit(f"{faults} faults" if faults else 0)
