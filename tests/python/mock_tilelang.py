"""Stands for an installed TileLang in the tests of `compare`: its hooks, and no compiler.

A kernel's "code" is the function `by_hand` of its script, which gets the kernel's closure by keyword. $MOCK_FAULT names
something to go wrong, as WHAT:WHERE.
"""

import inspect
import os
import signal
import sys
import time
import types
from contextlib import nullcontext

__version__ = "0.0.mock"

callbacks = {"tilelang_callback_cuda_compile": lambda code: b""}
tools = []


def fault(where):
    what, _, place = os.environ.get("MOCK_FAULT", "").partition(":")
    if place != where:
        return
    if what == "crash":
        print("last words", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if what == "hang":
        time.sleep(600)
    raise RuntimeError(f"no way through {where}\nwith details")


class Text(str):
    def script(self):
        return str(self)

    def same_as(self, other):
        return self is other


class Param:
    def __init__(self, shape, dtype):
        self.shape, self.dtype = shape, dtype


class PrimFunc:
    def __init__(self, function, attrs):
        self.function, self.attrs = function, attrs
        self.params = list(function.__annotations__.values())
        self.buffer_map = {param: param for param in self.params if isinstance(param, Param)}
        self.closure = inspect.getclosurevars(function).nonlocals

    def with_attr(self, name, value):
        return PrimFunc(self.function, {**self.attrs, name: value})

    def without_attr(self, name):
        return PrimFunc(self.function, {key: value for key, value in self.attrs.items() if key != name})

    def script(self):
        return f"def {self.function.__name__}():\n    {self.closure}\n"


def prim_func(function):
    fault("trace")
    return PrimFunc(function, {})


class Kernel:
    def __init__(self, func, kind, source):
        self.func, self.params, self.source = func, func.params, source
        self.target = types.SimpleNamespace(kind=types.SimpleNamespace(name=kind))

    def get_kernel_source(self):
        return self.source

    def __call__(self, *arguments):
        fault("call")
        self.func.function.__globals__["by_hand"](*arguments, **self.func.closure)


def compile(func, out_idx=None, target=None, pass_configs=None):
    (tool,) = [make() for make in tools]
    instrument = tool.create_pass_instrument()
    module = Text(func.script())
    for name in ("tl.Idle", "tl.Lower", "tl.Finish"):
        info, inner = types.SimpleNamespace(name=name), types.SimpleNamespace(name="tl.Inner")
        instrument.run_before_pass(module, info)
        instrument.run_before_pass(module, inner)
        fault(name)
        instrument.run_after_pass(module, inner)
        module = module if name == "tl.Idle" else Text(f"{module}    {name}()\n")
        instrument.run_after_pass(module, info)
    kind = target["kind"] if target else os.environ["TILELANG_DEFAULT_TARGET"]
    source = f"// {target} {pass_configs} {func.closure}\n"
    tool.run_codegen(None, lambda: kind == "cuda" and callbacks["tilelang_callback_cuda_compile"](source))
    return Kernel(func, kind, source)


class AutoTuner:
    run = None

    def __init__(self, fn, configs):
        self.fn, self.configs = fn, configs

    def _ensure_jit_functions(self):
        return [lambda **config: sys.modules["tilelang"].compile(self.fn(**config))]


def module(name, **members):
    made = sys.modules[f"tilelang.{name}"] = types.ModuleType(name)
    vars(made).update(members)
    return made


def unique():
    return lambda *arguments: None


lower = JITKernel = unique()
language = module("language", prim_func=prim_func, Tensor=Param, dtype=str, float32="float32")
autotuner = module("autotuner", AutoTuner=AutoTuner)
module("language.eager", JITFunc=type("JITFunc", (), {"get_tir": None}))
module("jit", compile=compile, par_compile=unique())
module("profiler", do_bench=unique())
module("utils.tensor", torch_assert_close=unique())
module("carver.arch.driver", get_cuda_device_properties=unique())
module(
    "instrumentation",
    PassInstrumentationTool=object,
    register_pass_instrumentation_tool=lambda name, make: tools.append(make),
)
tvm = types.SimpleNamespace(
    ir=types.SimpleNamespace(instrument=types.SimpleNamespace(pass_instrument=lambda instrument: instrument)),
    target=types.SimpleNamespace(Target=nullcontext),
    ffi=types.SimpleNamespace(
        get_global_func=callbacks.get,
        register_global_func=lambda name, function, override: callbacks.update({name: function}),
    ),
)
fault("import")
