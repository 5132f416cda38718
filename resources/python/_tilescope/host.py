"""Runs the user's script in this process, as Python would."""

from __future__ import annotations

import ast
import contextlib
import ctypes
import faulthandler
import functools
import importlib
import json
import os
import runpy
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from _tilescope import (
    devices,
    factories,
    frames,
    imports,
    library,
    own_check,
    parent,
    problems,
    publishing,
    runtime,  # noqa: F401  (it must see torch being imported)
    skipping,
    source,
    tensors,
    testing,
    untuned,
    warm,
)
from _tilescope.factories import Factory


def _new_module(file: str, as_main: bool) -> dict[str, Any]:
    """The namespace for the file's code. Its folder goes on the path, and so does the root of its package."""
    folder = root = Path(file).resolve().parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    package = ".".join(folder.relative_to(root).parts)
    if package and not as_main:
        # As an import would: the package comes first, and the file's neighbours are not top-level modules.
        sys.path.insert(0, str(root))
        sys.path.append(str(folder))
        importlib.import_module(package)
    else:
        sys.path.insert(0, str(folder))
        sys.path += [str(root)] if package else []
    module = types.ModuleType("__main__" if as_main else f"{package or '__tilescope_file__'}.{Path(file).stem}")
    module.__file__, module.__package__ = file, package or None
    sys.modules[module.__name__] = module
    return vars(module)


def _exit_as_python_would(action: Callable[[], object]) -> None:
    try:
        action()
    except library.CompileError as error:
        if os.environ.get("TILESCOPE_TRACEBACK"):
            raise
        error.place_at(frames.span_of(error))
        sys.exit(str(error))
    except SyntaxError as error:
        sys.exit(str(problems.of_syntax(error)))
    except (Exception, KeyboardInterrupt) as error:
        frames.print_exception(error)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


def _text_of(file: str) -> str:
    if file.endswith(".ipynb"):
        return library.declare("notebook_text", ctypes.c_char_p)(os.fsencode(file))
    return source.decode(Path(file).read_bytes(), file)


def _run_file(file: str, as_main: bool = True) -> dict[str, Any]:
    file = os.path.abspath(file)
    script = source.split(_text_of(file), file, lambda tree, _: compile(tree, file, "exec", dont_inherit=True))
    if script.error:
        raise script.error
    source.register(file, script.lines)
    namespace = _new_module(file, as_main)
    exec(script.runs[0], namespace)
    return namespace


def _run(task: dict[str, Any]) -> None:
    del sys.argv[:2]  # the script and its arguments follow the task, since JSON holds only UTF-8
    if task["is_module"]:
        sys.path.insert(0, os.getcwd())
        _exit_as_python_would(lambda: runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True))
    else:
        _exit_as_python_would(lambda: _run_file(sys.argv[0]))


class _Statements(NamedTuple):
    factories: list[Factory]
    code: types.CodeType


def _compile_script(file: str, tree: ast.Module, lines: list[str]) -> _Statements:
    found = factories.find(tree.body, lines)
    watched = skipping.allow(own_check.watch_asserts(tree, file))
    return _Statements(found, compile(watched, file, "exec", dont_inherit=True))


def _compile_users_module(content: bytes, file: str) -> types.CodeType:
    parent.send("users-module", file=os.path.abspath(file))
    return compile(own_check.watch_asserts(ast.parse(content, file), file), file, "exec", dont_inherit=True)


def _attempt(action: Callable[[], object]) -> None:
    try:
        action()
    except factories.WrongCall as error:
        parent.send("usage", message=str(error))
    except BaseException as error:
        problems.report(error)


def _choose_factory(task: dict[str, Any], found: list[Factory]) -> Factory | None:
    """The one that is named, or that the arguments are for. A name that is no factory's may still be a kernel's."""
    named = [factory for factory in found if factory.name == task["factory"]]
    if not task["arguments"]:
        return named[0] if named else None
    given = {name for name, _ in task["arguments"]}
    fitting = [factory for factory in found if given <= factory.parameters.keys()]
    if named or (found and (not task["factory"] or len(found) == 1)):
        return (named or fitting or found)[0]
    names = ", ".join(factory.name for factory in found) or "none"
    raise factories.WrongCall(f"--arg needs a function that makes a kernel, named by --kernel; the file has {names}")


def _execute(task: dict[str, Any], file: str, script: source.Source[_Statements]) -> None:
    found = [factory for run in script.runs for factory in run.factories]
    publishing.on_traced.append(lambda: factories.remember_arguments(found, file, frames.users_frames()))
    parent.send("factories", factories=[each.for_parent() for each in found])
    factory = _choose_factory(task, found)

    def run(statements: _Statements) -> None:
        _attempt(lambda: exec(statements.code, namespace))

    def make(chosen: Factory) -> None:
        if chosen.name in namespace:
            _attempt(lambda: publishing.publish_made(lambda: factories.call(chosen, task["arguments"], namespace)))

    with publishing.muted() if task["arguments"] else contextlib.nullcontext():
        namespace = _new_module(file, as_main=not task["arguments"])
        run(script.runs[0])
        for later in script.runs[1:]:
            # What follows a syntax error runs only for want of a kernel before it.
            if not publishing.publish_declared():
                run(later)
    if factory and (task["arguments"] or not factory.was_called):
        make(factory)
    elif not publishing.publish_declared():
        if not testing.has_run and any(name.startswith(("test_", "Test")) for name in namespace):
            _attempt(lambda: testing.run(file))
        for each in [] if publishing.publish_declared() else found:
            if all(each.parameters.values()):
                make(each)
    parent.send("factories", factories=[each.for_parent() for each in found])


def _load_what_is_sent() -> None:
    task = parent.receive()
    if task["execute"]:
        parent.execute_calls()
    file = os.path.abspath(task["file"])
    warm.begin(os.path.dirname(os.path.realpath(file)))
    sys.argv = [task["file"], *task["script_arguments"]]
    sys.dont_write_bytecode = True
    for folder in imports.site_folders():
        parent.send("site-packages", folder=folder)
    own_check.install()
    untuned.install()
    imports.defer_missing_modules(skipping.warn_of_decorator)
    imports.compile_users_modules_with(_compile_users_module)

    def load() -> None:
        content = bytes(task["content"]["bytes"])
        text = content.decode("utf-8-sig") if task["decoded"] else source.decode(content, file)
        script = source.split(text, file, functools.partial(_compile_script, file))
        source.register(file, script.lines)
        if script.error:
            parent.send("syntax", in_definition=script.error_in_definition)
            problems.report_stop(problems.of_syntax(script.error))
        _execute(task, file, script)

    _attempt(load)
    _attempt(publishing.publish_declared)
    parent.send("end")


def _load(task: dict[str, Any]) -> None:
    faulthandler.enable(all_threads=False)  # a crash then shows the script's line
    parent.connect()
    _load_what_is_sent()


def _serve(task: dict[str, Any]) -> None:
    warm.serve(task["imports"])
    parent.connect()
    faulthandler.enable(all_threads=False)
    warm.prepare()
    _load_what_is_sent()


def _compare(task: dict[str, Any]) -> None:
    from _tilescope import real

    parent.connect()
    real.prepare(parent.receive()["identity"])
    _load_what_is_sent()


def _compute_reference(task: dict[str, Any]) -> None:
    """Calls a function of the user's with the tensors that the parent sends, and sends back its results."""
    parent.connect()
    parent.execute_calls()
    sent = parent.receive()

    def compute() -> None:
        function = _run_file(task["file"], as_main=False).get(task["function"])
        if not callable(function):
            raise factories.WrongCall(f"{task['file']} has no function '{task['function']}'")
        use_torch = "torch" in sys.modules or "torch" in getattr(getattr(function, "__code__", None), "co_names", ())
        inputs: list[Any] = [
            (tensors.copy_of(x, sent["memories"][x["memory"]], use_torch) if x["memory"] >= 0 else None)
            if isinstance(x, dict)
            else x
            for x in sent["inputs"]
        ]
        if use_torch and devices.device().is_gpu:
            inputs = [x.cuda() if tensors.is_torch(x) else x for x in inputs]
        results = function(*inputs)
        for result in results if isinstance(results, (tuple, list)) else [results]:
            if not tensors.is_tensor(result):
                raise factories.WrongCall(f"{task['function']} returned {type(result).__name__}, not a tensor")
            values = tensors.contiguous_on_host(result)
            parent.send("result", tensors.address(values), tensor=tensors.describe(values))

    _attempt(compute)
    parent.send("end")


def _describe(task: dict[str, Any]) -> None:
    import importlib.metadata
    import importlib.util

    parent.connect()
    packages = ("numpy", "torch", "pytest")
    versions = {name: importlib.metadata.version(name) if importlib.util.find_spec(name) else "" for name in packages}
    python = f"{sys.version.split()[0]} at {sys.executable}"
    parent.send("description", python=python, site_packages=imports.site_folders(), **versions)


def main(task_json: str) -> None:
    task = json.loads(task_json)
    if task["task"] == "compare":
        return _compare(task)
    imports.prefer_stand_ins()
    tasks = {"run": _run, "load": _load, "serve": _serve, "reference": _compute_reference, "describe": _describe}
    tasks[task["task"]](task)
