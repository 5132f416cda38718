"""Each sample passes its own check, and the GEMM and attention factories hold across their arguments."""

import ast
import runpy
from pathlib import Path

import numpy as np
import pytest

SAMPLES = Path(__file__).parents[2] / "samples"


def load(name):
    return runpy.run_path(str(SAMPLES / f"{name}.py"))


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.py")), ids=lambda sample: sample.stem)
def test_sample_passes_its_own_check(sample, capsys):
    assert "\n" not in ast.get_docstring(ast.parse(sample.read_text())), "the gallery shows one line"
    runpy.run_path(str(sample), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == "ok"


@pytest.mark.parametrize(
    ("dtype", "accum_dtype", "options"),
    [
        ("float16", "float32", {"transpose_A": True, "stages": 1}),
        ("float16", "float16", {"transpose_B": True, "stages": 0, "block_M": 64, "block_N": 96}),
        ("float32", "float32", {"block_M": 64, "block_N": 64, "stages": 4, "threads": 256}),
        ("uint8", "int32", {"transpose_B": True, "block_K": 64}),
    ],
)
def test_gemm_is_exact_on_small_integers_at_ragged_sizes(dtype, accum_dtype, options):
    rng = np.random.default_rng(1)
    a, b = rng.integers(0, 3, (136, 80)).astype(dtype), rng.integers(0, 3, (80, 104)).astype(dtype)
    kernel = load("gemm")["gemm"](136, 104, 80, dtype=dtype, accum_dtype=accum_dtype, out_dtype="int32", **options)
    got = kernel(a.T.copy() if options.get("transpose_A") else a, b.T.copy() if options.get("transpose_B") else b)
    np.testing.assert_array_equal(got, a.astype(np.int32) @ b.astype(np.int32))


def test_attention_masks_the_keys_past_a_ragged_end():
    sample = load("flash_attention")
    q, k, v = np.random.default_rng(2).standard_normal((3, 1, 1, 100, 32)).astype(np.float16)
    got = sample["flash_attention"](heads=1, length=100, dim=32, causal=False)(q, k, v)
    np.testing.assert_allclose(got, sample["reference"](q, k, v, causal=False), rtol=2e-3, atol=2e-3)
