"""Translates a script's statements for one thread. A call of another script function is inlined."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import CompileError, error

from ._expressions import evaluate, is_known, outer_names
from ._function import Function
from ._layouts import MappedTasks
from ._loops import Grid, open_grid, open_tasks
from ._primitives import dynamic_shared
from ._tensors import Declaration, as_pointer
from ._values import Pointer, Scalar, apply, type_of, unwrap, variable, wrap
from ._variables import assign, changed_names, declare, snapshot

_KNOWN_ATTRIBUTES = {"func_kind", "func_name", "label", "grid_dim", "block_dim", "min_blocks", "dynamic_smem_bytes"}
_MISTAKES = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError, ValueError)


def _returns(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Return) for inner in ast.walk(node))


def _read_names(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


@dataclasses.dataclass
class _Scope:
    names: dict[str, Any] = dataclasses.field(default_factory=dict)
    rest: Sequence[ast.stmt] = ()  # the statements of the block that are still to come


class Translator:
    _callers: list[Translator] = []

    def __init__(self, function: Function) -> None:
        self.function = function
        self.builder = ir.current()
        self.legacy: bool = function.is_legacy or any(caller.legacy for caller in self._callers)
        self.outer = outer_names(function.captured, integer_division=self.legacy)
        self.scopes = [_Scope()]
        self.result: Any = None
        self.returned: Scalar | None = None  # set in an inlined function that may return before its end
        self.launched = False
        self.loop_depth = 0

    def run(self, arguments: dict[str, Any], launch: bool) -> Any:
        if any(caller.function is self.function for caller in self._callers):
            raise error("unsupported", f"'{self.function.name}' calls itself")
        call_site = self.builder.span
        self._callers.append(self)
        try:
            with self._placed(self.function.tree), self._launch(arguments) if launch else contextlib.nullcontext():
                self._body(arguments)
        except CompileError as fault:
            if len(self._callers) > 1:
                fault.add_note_at(call_site, f"in this call of '{self.function.name}'")
            raise
        finally:
            self._callers.pop()
            self.builder.span = call_site
        return self.result

    def _body(self, arguments: dict[str, Any]) -> None:
        body = [node for node in self.function.tree.body if node not in self.function.settings]
        changed = changed_names(body)
        for name, value in arguments.items():
            declared = self.function.signature.parameters[name].annotation
            declared = None if declared is inspect.Parameter.empty else declared
            self.scopes[0].names[name] = declare(name, value, name in changed, declared)
        early = any(_returns(node) for node in body[:-1]) or any(_returns(n) for n in body[-1:] if hasattr(n, "body"))
        if early and not self.launched:
            self.returned = variable("returned", "bool", False)
            if self.function.signature.return_annotation not in (inspect.Signature.empty, None):
                self.result = declare("result", None, True, self.function.signature.return_annotation)
        self._block(body)

    @contextlib.contextmanager
    def _launch(self, arguments: dict[str, Any]) -> Iterator[None]:
        settings = self._settings(arguments)
        grid, block = (settings.get(name, 1) for name in ("grid_dim", "block_dim"))
        grid, block = ([*map(unwrap, dims if isinstance(dims, (tuple, list)) else [dims])] for dims in (grid, block))
        self.launched = True
        self.builder.span = self.function.span
        with self.builder.kernel(grid, block):
            self.builder.annotate_kernel(min_blocks=settings.get("min_blocks"))
            size = settings.get("dynamic_smem_bytes", 0)
            dynamic_shared.set(self.builder.allocate("dynamic_smem", "uint8", [size], "shared") if size else None)
            yield

    def _settings(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The attributes are needed before the kernel opens, so they and the assignments they rest on run first."""
        steps: list[ast.Assign] = []
        needed: set[str] = set()
        for node in reversed(self.function.tree.body):
            if isinstance(node, ast.Assign) and (node in self.function.settings or changed_names([node]) & needed):
                steps.insert(0, node)
                needed |= _read_names(node.value)
            elif changed := changed_names([node]) & needed:
                message = f"an attribute depends on '{min(changed)}', which only a plain assignment may then set"
                raise error("unsupported", message, self.function.span_of(node))
        settings = {}
        with self._scope():
            self.scopes[-1].names.update(arguments)
            for node in steps:
                with self._placed(node):
                    value = self._value(node.value)
                    if setting := self.function.settings.get(node):
                        if setting.name not in _KNOWN_ATTRIBUTES:
                            raise error("unsupported", f"the attribute '{setting.name}' is not supported")
                        settings[setting.name] = value
                    else:
                        self._bind(node.targets[0], value)
        return settings

    # Scopes and places.

    @contextlib.contextmanager
    def _scope(self, rest: Sequence[ast.stmt] = ()) -> Iterator[None]:
        self.scopes.append(_Scope(rest=rest))
        yield
        self.scopes.pop()

    @contextlib.contextmanager
    def _placed(self, node: ast.stmt) -> Iterator[None]:
        """Gives what is recorded, and whatever goes wrong, the place of `node`."""
        span = self.builder.span = self.function.span_of(node)
        try:
            yield
        except CompileError as fault:
            fault.place_at(span)
            raise
        except _MISTAKES as fault:
            raise error("type", f"{type(fault).__name__}: {fault}", span) from None

    def _value(self, node: ast.expr) -> Any:
        names = dict(self.outer)
        for scope in self.scopes:
            names.update(scope.names)
        return evaluate(node, names)

    # Statements.

    def _block(self, statements: Sequence[ast.stmt]) -> bool:
        """Translates into the current scope. True if the block ended in a jump."""
        for position, node in enumerate(statements):
            scope = self.scopes[-1]
            after, scope.rest = scope.rest, [*statements[position + 1 :], *scope.rest]
            with self._placed(node):
                method = getattr(self, f"_{type(node).__name__.lower()}", None)
                if method is None:
                    raise error("unsupported", f"a script cannot hold this statement ({type(node).__name__})")
                if isinstance(node, (ast.For, ast.While)) and node.orelse:
                    raise error("unsupported", "a loop in a script cannot have an else")
                jumped = method(node)
            scope.rest = after
            if jumped:
                return True
            if self.returned is not None and _returns(node):
                self._after_possible_return(statements[position + 1 :])
                break
        return False

    def _after_possible_return(self, rest: Sequence[ast.stmt]) -> None:
        with self.builder.if_(unwrap(apply("not", self.returned))), self._scope():
            self._block(rest)
            if self.loop_depth:
                self.builder.else_()
                self.builder.jump("break")

    def _pass(self, node: ast.Pass) -> None:
        pass

    _nonlocal = _global = _pass

    def _expr(self, node: ast.Expr) -> None:
        self._value(node.value)

    def _assert(self, node: ast.Assert) -> None:
        condition = self._value(node.test)
        message = str(self._value(node.msg)) if node.msg else ast.unparse(node.test)
        if not is_known(condition):
            self.builder.call("device_assert", ir.cast("bool", condition.expr), message=message)
        elif not condition:
            raise error("assert", message)

    def _assign(self, node: ast.Assign) -> None:
        value = self._value(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        value = None if node.value is None else self._value(node.value)
        self._declare(ast.unparse(node.target), value, self._value(node.annotation))

    def _augassign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):  # its indices are evaluated once
            target = self._value(ast.Subscript(node.target.value, node.target.slice, ast.Load()))
            with self._scope():
                self.scopes[-1].names["__target"] = target
                target.assign(self._value(ast.BinOp(ast.Name("__target", ast.Load()), node.op, node.value)))
        else:
            current = ast.Name(ast.unparse(node.target), ast.Load())
            self._bind(node.target, self._value(ast.BinOp(current, node.op, node.value)))

    def _declare(self, name: str, value: Any, declared: Any = None) -> None:
        scope = self.scopes[-1]
        scope.names[name] = declare(name, value, name in changed_names(scope.rest), declared)

    def _bind(self, target: ast.expr, value: Any, fresh: bool = False) -> None:
        """Assigns `value` to `target`, declaring a name that is new, or any name if `fresh`."""
        if isinstance(target, (ast.Tuple, ast.List)):
            values = list(value)
            if len(values) != len(target.elts):
                raise error("type", f"{len(values)} values cannot be assigned to {len(target.elts)} names")
            declares = fresh or not any(
                self._owner(ast.unparse(item)) or not isinstance(item, ast.Name) for item in target.elts
            )
            for item, part in zip(target.elts, values if declares else [*map(snapshot, values)], strict=True):
                self._bind(item, part, fresh)
        elif isinstance(target, ast.Subscript):
            self._value(ast.Subscript(target.value, target.slice, ast.Load())).assign(value)
        elif not isinstance(target, ast.Name):
            raise error("unsupported", f"{ast.unparse(target)} can only be set at the top of a function")
        elif fresh or not (owner := self._owner(target.id)):
            self._declare(target.id, value if fresh else wrap(value))  # a meta loop's numbers stay Python's
        else:
            self._reassign(target.id, value, owner)

    def _owner(self, name: str) -> _Scope | None:
        return next((scope for scope in reversed(self.scopes) if name in scope.names), None)

    def _reassign(self, name: str, value: Any, owner: _Scope) -> None:
        current = owner.names[name]
        if owner is not self.scopes[-1] or isinstance(current, Scalar):
            assign(name, current, value)
        elif isinstance(current, Declaration):
            self._declare(name, dataclasses.replace(current, pointer=as_pointer(value)))
        else:  # no run-time loop or branch lies between, so the name can simply stand for something else
            self._declare(name, value.cast(current.dtype) if isinstance(current, Pointer) else value)

    def _if(self, node: ast.If) -> bool:
        condition = self._value(node.test)
        if is_known(condition):
            return self._block(node.body if condition else node.orelse)
        with self.builder.if_(condition.expr):
            with self._scope():
                self._block(node.body)
            self.builder.else_()
            with self._scope():
                self._block(node.orelse)
        return False

    def _loop_body(self, node: ast.For | ast.While, indices: Any = None) -> None:
        self.loop_depth += 1
        with self._scope(node.body):
            if isinstance(node, ast.For):
                self._bind(node.target, indices, fresh=True)
                self.scopes[-1].rest = ()
            self._block(node.body)
        self.loop_depth -= 1

    def _while(self, node: ast.While) -> None:
        with self.builder.while_(lambda: unwrap(self._value(node.test))):
            self._loop_body(node)

    def _for(self, node: ast.For) -> None:
        items = self._value(node.iter)
        if not isinstance(items, (Grid, MappedTasks)):
            self._unroll(node, items)
            return
        if isinstance(items, MappedTasks) or len(items.ranges) > 1:
            self._refuse_jumps(node, (ast.Break, ast.Return), "several nested loops")
        with open_grid(items) if isinstance(items, Grid) else open_tasks(items, self.legacy) as indices:
            single = len(indices) == 1 and isinstance(node.target, ast.Name) and not items.bind_tuple
            self._loop_body(node, indices[0] if single else list(indices))

    def _unroll(self, node: ast.For, items: Any) -> None:
        self._refuse_jumps(node, (ast.Break, ast.Continue, ast.Return), "a loop that is unrolled while translating")
        for item in items:
            with self._scope():
                self._bind(node.target, item, fresh=True)
                self._block(node.body)

    def _refuse_jumps(self, loop: ast.For, kinds: Any, what: str) -> None:
        pending: list[ast.AST] = list(loop.body)
        while pending:
            node = pending.pop()
            if isinstance(node, kinds) and not (isinstance(node, ast.Return) and self.launched):
                raise error("unsupported", f"this jump out of {what} is not supported", self.function.span_of(node))
            if isinstance(node, (ast.For, ast.While)):
                pending += [inner for inner in ast.walk(node) if isinstance(inner, ast.Return)]
            else:
                pending += ast.iter_child_nodes(node)

    def _break(self, node: ast.Break) -> bool:
        self.builder.jump("break")
        return True

    def _continue(self, node: ast.Continue) -> bool:
        self.builder.jump("continue")
        return True

    def _return(self, node: ast.Return) -> bool:
        value = None if node.value is None else self._value(node.value)
        declared = self.function.signature.return_annotation
        if self.launched:
            if value is not None:
                raise error("unsupported", "a kernel cannot return a value; store it in a tensor")
            self.builder.jump("return")
        elif self.returned is None:
            self.result = declare("result", value, False, None if declared is inspect.Signature.empty else declared)
        else:
            if value is not None and self.result is None:
                raise error("type", f"'{self.function.name}' needs a return type, such as -> {type_of(value)}")
            if value is not None:
                self.result.assign(value)
            self.returned.assign(True)
            if self.loop_depth:
                self.builder.jump("break")
        return True
