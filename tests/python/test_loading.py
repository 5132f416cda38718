"""Files as they come: broken, encoded, packaged, or written for a GPU."""

import json
import os

import pytest

from scripts import CALL, CHECKED, FACTORY, HEAD, LIBRARY, UNCHECKED

NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
PASTED_OUTPUT = "__global__ void shift(float* x) {\n    x[0] = 1;\n}\n"


def names(report):
    return [kernel["name"] for kernel in report["kernels"]]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\xef\xbb\xbf" + CHECKED.replace("\n", "\r\n").replace("    ", "\t").encode(), "windows.py"),
        (
            b"# coding: latin-1\n"
            + CHECKED.replace("tile =", "tuilé =")
            .replace("tile)", "tuilé)")
            .replace("tile[", "tuilé[")
            .encode("latin-1"),
            "old.py",
        ),
        (CHECKED.replace("X", "输入"), "größe mit Leerzeichen.txt"),
    ],
    ids=["bom-crlf-tabs", "coding-line", "non-ascii"],
)
def test_encodings_and_names_behave_as_in_python(report, write, content, name):
    assert report("verify", write(content, name))["kernels"][0]["own_check"] == "passed"


def test_a_notebook_is_its_code_cells(tilescope, report, write):
    cells = [
        {"cell_type": "markdown", "source": ["# Title, which isn't Python"]},
        {"cell_type": "code", "source": ["!pip install tilelang\n", "%matplotlib inline\n", HEAD]},
        {"cell_type": "code", "source": "%%bash\nls -l | wc"},
        {"cell_type": "code", "source": (FACTORY + CALL + "print(y[5])").splitlines(keepends=True)},
    ]
    notebook = write(json.dumps({"cells": cells}), "kernel.ipynb")
    assert names(report("verify", notebook)) == ["shift"]
    assert tilescope("run", notebook).stdout == "6.0\n"


def test_a_syntax_error_leaves_the_kernels_before_it(tilescope, report, write):
    script = write(UNCHECKED + PASTED_OUTPUT + "print(y)\n")
    for command in ("passes", "verify", "check"):
        result = report(command, script)
        (warning,) = result["diagnostics"]
        assert (warning["kind"], warning["severity"], warning["line"]) == ("syntax", "warning", 19)
        assert names(result) == ["shift"]
    result = tilescope("run", script)
    assert (result.returncode, result.stdout) == (1, "")
    assert "kernel.py:19:12: error: [syntax]" in result.stderr


def test_a_broken_function_does_not_hide_a_later_kernel(report, write):
    script = write(HEAD + "\n@T.prim_func\ndef half_written(A,\n" + FACTORY + CALL)
    assert names(report("passes", script)) == ["shift"]
    assert report("check", script, status=1)["diagnostics"][0]["severity"] == "error"


def test_skipped_calls_do_not_fail_the_checks_between_kernels(report, write):
    script = CHECKED + "assert y.sum() > 0\ntilelang.compile(make_shift(64))\ntilelang.compile(make_shift(64))\n"
    result = report("passes", write(script))
    assert (names(result), result["diagnostics"]) == (["shift", "shift"], [])


def test_a_missing_module_fails_at_first_use_unless_its_import_is_guarded(tilescope, report, write):
    imports = """\
import absent.nn as nn
from absent import jit, Tensor
try:
    import absent
    raise SystemExit("the guard was bypassed")
except ImportError:
    pass

class Layer(nn.Module):
    @jit(fast=True)
    def forward(self, x: Tensor | None): ...
"""
    script = write(imports + UNCHECKED + "nn.relu(y)\n")
    result = report("verify", script)
    assert result["kernels"][0]["passed"]
    assert result["diagnostics"][0]["line"] == 30
    assert "No module named 'absent'" in result["diagnostics"][0]["message"]
    assert "line 1" in tilescope("run", script).stderr


def test_a_reference_that_cannot_run_is_skipped_and_never_counts_as_a_check(report, write):
    reference = """\
try:
    from absent.ops import shifted
except ImportError:
    pass
want = np.zeros(200)
want, extra = shifted(200)
print(extra)
"""
    result = report("verify", write(LIBRARY + reference + CALL + "np.testing.assert_allclose(y, want)\n"))
    ((kernel,), (warning,)) = result["kernels"], result["diagnostics"]
    assert (kernel["own_check"], kernel["tensors"][0]["inputs"]) == ("not run", "the script's call")
    assert (warning["line"], warning["message"]) == (22, "a statement was skipped: it needs 'shifted', from absent")
    assert "NameError" in report("verify", write(LIBRARY + "typo()\n" + CALL), status=2)["diagnostics"][0]["message"]


def test_a_library_lists_its_factories_and_takes_their_arguments(tilescope, write):
    write("", "package/__init__.py")
    write("SIZE = 96\n", "package/sizes.py")
    write("", "package/kernels/__init__.py")
    library = write("from ..sizes import SIZE\nimport package.sizes\n" + LIBRARY, "package/kernels/shift.py")
    listing = tilescope("emit", library)
    assert listing.returncode == 2
    assert "--kernel make_shift --arg n=VALUE [--arg amount=1]" in listing.stderr
    assert "needs --arg n=VALUE" in tilescope("emit", library, "--kernel", "make_shift").stderr
    cuda = tilescope("emit", library, "--kernel", "make_shift", "--arg", "n=SIZE * 2", "--arg", "dtype=int16").stdout
    assert "grid of (6, 1, 1)" in cuda
    assert "int16" in cuda


def test_a_factory_may_return_a_jit_function_in_a_package_that_imports_it(tilescope, write):
    write("from .shift import tuned\n", "package/__init__.py")
    outer = """
def tuned(n, dtype):
    @tilelang.jit
    def inner(amount):
        return make_shift(n * dtype.bytes, amount, dtype)

    return inner
"""
    library = write("import package\n" + UNCHECKED + outer, "package/shift.py")
    arguments = ["--arg", "n=48", "--arg", "dtype=int16", "--arg", "amount=77"]
    cuda = tilescope("emit", library, "--kernel", "tuned", *arguments).stdout
    assert "grid of (3, 1, 1)" in cuda
    assert "77" in cuda


def test_a_forked_process_runs_its_kernels_unwatched(report, write):
    fork = "import os\nif os.fork() == 0:\n    tilelang.compile(make_shift(64))\n    os._exit(0)\nos.wait()\n"
    assert [kernel["compared"] for kernel in report("verify", write(LIBRARY + fork + CALL))["kernels"]] == [200]


def test_the_stand_in_wins_over_a_package_beside_the_script(report, write):
    write("raise SystemExit('the real one')", "tilelang/__init__.py")
    assert names(report("passes", write(CHECKED))) == ["shift"]


SUITE = (
    LIBRARY
    + """
@tilelang.testing.requires_cuda_compute_version(9, 0)
def test_shift():
    x = np.ones(50, np.float32)
    np.testing.assert_array_equal(tilelang.compile(make_shift(50), out_idx=[1])(x), x + 1)

if __name__ == "__main__":
    tilelang.testing.main()
"""
)


def test_test_files_run_under_pytest_and_a_skip_is_no_pass(tilescope, report, write):
    suite = write("import tilelang.testing\n" + SUITE, "test_suite.py")
    assert "1 passed" in tilescope("run", "-m", "pytest", "-q", suite, "--arch", "sm_90a", cwd=suite.parent).stdout
    assert report("verify", suite, "--arch", "sm_90a")["kernels"][0]["own_check"] == "passed"
    without_main = write("import tilelang.testing\n" + SUITE.partition("if __name__")[0], "test_plain.py")
    assert names(report("passes", without_main, "--arch", "sm_90a")) == ["shift"]
    skipped = tilescope("run", suite, "--arch", "sm_80")
    assert skipped.returncode != 0
    assert "no test ran" in skipped.stderr


def test_without_a_gpu_the_target_is_the_oldest_that_the_kernel_needs(report, root):
    assert report("emit", root / "samples/int8_tcgen05_gemm.py", env=NO_GPU)["arch"] == "sm_100a"


def test_cuda_tensors_live_on_the_cpu_and_no_share_of_errors_is_forgiven(report, write):
    script = """
import torch
assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
kernel = tilelang.compile(make_shift(400), out_idx=[1])
generator = torch.Generator(device="cuda").manual_seed(1)
x = torch.randn(401, device="cuda", generator=generator).cuda().to("cuda:0", torch.float32)[1:]
y = kernel(x)
torch.cuda.synchronize()
assert y.is_cuda and y.device.type == "cuda"
torch.testing.assert_close(y, x + torch.ones(400, device=y.device))

def one_wrong(x):
    return torch.cat([x[:1] + 2, x[1:] + 1])

tilelang.compile(make_shift(800), out_idx=[1]).get_profiler().assert_allclose(one_wrong)
"""
    result = report("verify", write(LIBRARY + script), status=1, env=NO_GPU)
    outcomes = [(kernel["own_check"], kernel["passed"], kernel["mismatches"]) for kernel in result["kernels"]]
    assert (outcomes, result["diagnostics"]) == ([("passed", True, 0), ("passed", False, 1)], [])


def test_on_a_gpu_calls_use_torchs_memory_stream_and_graphs(tilescope, write, gpu):
    script = """
import torch
kernel = tilelang.compile(make_shift(1 << 20))
x = torch.zeros(1 << 20, device="cuda")
kernel(x, x)
with torch.cuda.stream(stream := torch.cuda.Stream()):
    torch.cuda._sleep(10**8)
    x *= 10
    kernel(x, x)
stream.synchronize()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    kernel(x, x)
graph.replay()
graph.replay()
print(x.unique().tolist())
"""
    assert tilescope("run", write(LIBRARY + script)).stdout == "[13.0]\n"
