"""The values that a `.prb` file assigns. It is Python, so it is parsed and never run.

What such files use is worked out here: literals, earlier names, arithmetic, comprehensions, and a
few functions that make lists. The work is counted, so no file can take long or much memory.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tracemill.errors import InputError
from tracemill.io.text.decoding import read_text

Names = dict[str, Any]

MOST_BYTES = 2 << 20
MOST_STEPS = 1_000_000
LARGEST_NUMBER = 1e15
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class _Vector(tuple[Any, ...]):
    """A NumPy array, on which arithmetic goes item by item."""


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("range", "xrange"), range),
    **dict.fromkeys(("list", "tuple"), list),
    **dict.fromkeys(("int", "int32", "int64"), int),
    **dict.fromkeys(("float", "float32", "float64"), float),
    **dict.fromkeys(("array", "asarray"), _Vector),
    "tolist": list,
    "arange": range,
    "dict": dict,
    "len": len,
    "zip": lambda *lists: list(zip(*lists, strict=False)),
    "enumerate": lambda *given: list(enumerate(*given)),
}


def assigned(path: Path, wanted: str) -> Any:
    """The value of one name, in any letter case. Others may be beyond this if it needs none."""
    try:
        statements = ast.parse(read_text(path, MOST_BYTES)).body
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Correct it.") from error
    evaluator, names = _Evaluator(path), Names()
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    names[name] = evaluator.value(value, names)
                except InputError as error:
                    names[name] = error
            case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                pass
            case _:
                raise evaluator.refusal(statement)
    found = [value for name, value in names.items() if name.lower() == wanted]
    if not found:
        raise InputError(f"{path} sets no `{wanted}`. Is it a probe?")
    if isinstance(found[-1], InputError):
        raise found[-1]
    return found[-1]


class _Evaluator:
    def __init__(self, path: Path) -> None:
        self.path, self.steps = path, 0

    def refusal(self, node: Any) -> InputError:
        return InputError(
            f"{self.path}, line {node.lineno}: Tracemill does not run a probe's code. "
            "Write out the channels and their places as plain lists."
        )

    def spend(self, steps: int) -> None:
        self.steps += max(steps, 0)
        if self.steps > MOST_STEPS:
            raise InputError(f"{self.path} describes far more than a probe. Is it the right file?")

    def value(self, node: ast.expr, names: Names) -> Any:
        self.spend(1)
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name) if name in names:
                if isinstance(names[name], InputError):
                    raise names[name]
                return names[name]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item, names) for item in items]
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return {self.value(k, names): self.value(v, names) for k, v in pairs if k}
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](self.value(operand, names))
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ) if type(op) in OPERATORS:
                return self.combined(node, op, self.value(left, names), self.value(right, names))
            case ast.IfExp(test=test, body=body, orelse=other):
                return self.value(body if self.value(test, names) else other, names)
            case ast.Subscript(value=whole, slice=index):
                return self.value(whole, names)[self.value(index, names)]
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
                return [self.value(item, inner) for inner in self.loops(node.generators, names)]
            case ast.DictComp(key=key, value=item, generators=loops):
                return {self.value(key, n): self.value(item, n) for n in self.loops(loops, names)}
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in FUNCTIONS:
                return self.called(node, name, names)
        raise self.refusal(node)

    def called(self, node: ast.Call, name: str, names: Names) -> Any:
        receiver = (
            [node.func.value] if isinstance(node.func, ast.Attribute) and name == "tolist" else []
        )
        given = [self.value(argument, names) for argument in (*receiver, *node.args)]
        named = {
            k.arg: self.value(k.value, names) for k in node.keywords if k.arg and name == "dict"
        }
        result = FUNCTIONS[name](*given, **named)
        self.spend(len(result) if isinstance(result, range | list | tuple | dict) else 0)
        if isinstance(result, range):
            return _Vector(result) if name == "arange" else list(result)
        return result

    def combined(self, node: ast.expr, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(left, int | float):
            self.spend(len(right) // 100)
        elif isinstance(left, _Vector) or isinstance(right, _Vector):
            length = len(left if isinstance(left, _Vector) else right)
            self.spend(length)
            sides = (
                one if isinstance(one, list | tuple) else [one] * length for one in (left, right)
            )
            return _Vector(self.combined(node, op, *pair) for pair in zip(*sides, strict=True))
        elif isinstance(op, ast.Add) and isinstance(left, list) and isinstance(right, list):
            self.spend(len(left) + len(right))
        elif isinstance(op, ast.Mult) and isinstance(left, list) and isinstance(right, int):
            self.spend(len(left) * right)
        elif not all(isinstance(x, int | float) and abs(x) < LARGEST_NUMBER for x in (left, right)):
            raise self.refusal(node)
        return OPERATORS[type(op)](left, right)

    def loops(self, loops: list[ast.comprehension], names: Names) -> Iterator[Names]:
        """The names as they stand in each turn of a comprehension."""
        if not loops:
            yield names
            return
        for item in self.value(loops[0].iter, names):
            self.spend(1 + len(names) // 100)
            inner = names | dict(self.bound(loops[0].target, item))
            if all(self.value(test, inner) for test in loops[0].ifs):
                yield from self.loops(loops[1:], inner)

    def bound(self, target: ast.expr, item: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(target, ast.Name):
            yield target.id, item
        elif isinstance(target, ast.Tuple | ast.List):
            for inner, part in zip(target.elts, item, strict=True):
                yield from self.bound(inner, part)
        else:
            raise self.refusal(target)
