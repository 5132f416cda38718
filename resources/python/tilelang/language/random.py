"""Random numbers: cuRAND's Philox4x32-10, with a stream for each thread."""

from __future__ import annotations

import math
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from .._tracer.trace import current, launch, unsupported
from .buffers import alloc_var

__all__ = ["rng_init", "rng_rand", "rng_rand_float"]

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10


def _word(value: Any) -> ir.Expr:
    return ir.cast("uint32", value)


def _halves(value: ir.Expr) -> list[ir.Expr]:
    return [_word(value), _word(value >> 32)]


def rng_init(seed: Any, seq: Any = None, off: Any = 0, generator: str = "curandStatePhilox4_32_10_t") -> None:
    if "Philox" not in generator:
        raise unsupported(f"the generator {generator} is not supported; Philox is")
    trace, block = current(), launch()
    if seq is None:
        seq = block.block_index[0] * block.block[0] + block.thread_index(0)
    seed, seq = trace.let("seed", ir.cast("uint64", seed)), trace.let("stream", ir.cast("uint64", seq))
    trace.state["rng"] = (seed, seq, alloc_var("uint64", off))


def rng_rand() -> ir.Expr:
    trace = current()
    if "rng" not in trace.state:
        raise error("type", "T.rng_init must come before the first random number")
    seed, stream, position = trace.state["rng"]
    words = trace.allocate("philox", "uint32", (4,), "local")
    for i, word in enumerate(_halves(position >> 2) + _halves(stream)):
        words[i] = word
    with trace.loop(0, _ROUNDS, kind="unrolled") as step:
        keys = [key + _word(step) * _word(bump) for key, bump in zip(_halves(seed), _KEY_STEPS, strict=True)]
        a, b, c, d = (trace.let("word", words[i]) for i in range(4))
        first, second = map(_word, _MULTIPLIERS)
        words[0], words[1] = ir.apply("mulhi", second, c) ^ b ^ keys[0], second * c
        words[2], words[3] = ir.apply("mulhi", first, a) ^ d ^ keys[1], first * a
    chosen = words[3]
    for i in (2, 1, 0):
        chosen = ir.apply("select", position & 3 == i, words[i], chosen)
    chosen = trace.let("_", chosen + 0)
    position[0] += 1
    return chosen


def rng_rand_float(bit: int = 32, dist: str = "uniform") -> ir.Expr:
    """Uniform on (0, 1], or normal by the Box-Muller transform."""
    if bit not in (32, 64) or dist not in ("uniform", "normal"):
        raise error("type", f"random floats are 'uniform' or 'normal' and of 32 or 64 bits, not {dist!r} and of {bit}")
    if dist == "normal":
        radius = ir.apply("sqrt", -2.0 * ir.apply("log", rng_rand_float(bit)))
        return radius * ir.apply("sin", 2 * math.pi * rng_rand_float(bit))
    if bit == 32:
        return rng_rand().astype("float32") * 2.0**-32 + 2.0**-33
    bits = rng_rand().astype("uint64") ^ (rng_rand().astype("uint64") << 21)
    return bits.astype("float64") * 2.0**-53 + 2.0**-54
