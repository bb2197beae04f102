"""The compiler's C API, and the installed package."""

import os
import re
import shutil

import pytest
from conftest import BUILD, ROOT
from native import DIGITS, SEVEN, STRICT, build_flags, needs, run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("c_api") / "c_api"
    sources = [ROOT / "tests/runtime/c_api.c", BUILD / "librelaxc.a"]
    folders = [f"-I{ROOT}/include", f"-I{ROOT}/src"]
    run("cc", *STRICT, *build_flags(), *folders, *sources, "-lm", "-pthread", "-ldl", "-o", path)
    return path


@pytest.mark.parametrize("scenario", ["modules", "lifetimes", "libraries"])
def test_scenario(program, scenario, tmp_path):
    env = {**os.environ, "RELAXC_CACHE_DIR": str(program.parent / "cache")}
    assert run(program, scenario, cwd=tmp_path, env=env) == f"{scenario}\n"
    assert not [*program.parent.glob("cache/relaxc-tmp-*"), *tmp_path.glob("**/.relaxc-*")]


@pytest.mark.parametrize("library, option", [("librelaxc.so", "-D"), ("librelaxc.a", "-g")])
def test_only_the_api_is_exported(library, option):
    header = (ROOT / "include" / "relaxc" / "relaxc.h").read_text()
    declared = set(re.findall(r"^RX_API [^(]*?(\w+)\(", header, re.M))
    exported = set(re.findall(r"^\w+ \w (\w+)$", run("nm", option, BUILD / library), re.M))
    assert {name for name in exported if not name.startswith("__odr_asan")} == declared
    page = (ROOT / "docs/reference/c-api.md").read_text()
    assert not [name for name in declared if name not in page]


@needs("pkg-config")
def test_install_serves_cmake_and_pkg_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert (prefix / "share/man/man1/relaxc.1").exists()
    shutil.copy(ROOT / "examples" / "compile.c", ".")

    (pc,) = prefix.glob("**/relaxc.pc")
    flags = run("pkg-config", "--cflags", "--libs", pc).split()
    run("cc", *STRICT, *build_flags(), "compile.c", *flags, f"-Wl,-rpath,{pc.parents[1]}")
    run("./a.out", DIGITS, "digits.so")
    assert "= 7" in run(prefix / "bin/relaxc", "run", "digits.so", SEVEN)

    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(relaxc 0.1 REQUIRED)
        add_executable(user compile.c)
        target_link_libraries(user relaxc::library)
    """)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(build_flags())}"]
    run("cmake", "-B", "out", *options)
    run("cmake", "--build", "out")
    assert "cannot read 'absent'" in run("out/user", "absent", "absent.so", status=1)


def test_the_example_pass(tmp_path):
    sources = [ROOT / "examples/pass.c", BUILD / "librelaxc.a"]
    flags = [*STRICT, *build_flags(), f"-I{ROOT}/include"]
    run("cc", *flags, *sources, "-lm", "-pthread", "-ldl", "-o", tmp_path / "pass")
    (tmp_path / "model.py").write_text(
        "@R.function\n"
        'def main(x: R.Tensor((2,), "float32"), i: R.Tensor((), "int32")):\n'
        "    return x / R.const(4.0), i / R.const(2)\n"
    )
    text = run(tmp_path / "pass", tmp_path / "model.py")
    assert 'R.multiply(x, R.const(0.25, "float32"))' in text and "R.divide(i, " in text
