"""The small wrong changes that can be made to a piece of source."""

import ast
from copy import copy

_COMPARISONS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
_ARITHMETIC = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.BitOr: ast.BitAnd,
    ast.BitAnd: ast.BitOr,
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}
_SHAPERS = {"abs", "clip", "between"}


def replacements(node):
    """What may stand in the node's place. The node itself is left as it is."""
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for other in _COMPARISONS[type(op)]:
                    yield _changed(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _ARITHMETIC:
            yield _changed(node, op=_ARITHMETIC[type(op)]())
        case ast.BoolOp(op=op, values=values):
            yield _changed(node, op=ast.Or() if isinstance(op, ast.And) else ast.And())
            for index in range(len(values)):
                rest = values[:index] + values[index + 1 :]
                yield _changed(node, values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(op=ast.Not() | ast.USub() | ast.Invert()):
            yield node.operand
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in _OPPOSITES:
            yield _changed(node, func=ast.Name(_OPPOSITES[name], ast.Load()))
            for index in range(len(arguments) if len(arguments) > 1 else 0):
                rest = arguments[:index] + arguments[index + 1 :]
                yield _changed(node, args=rest) if len(rest) > 1 else rest[0]
        case ast.Call(func=ast.Name(id=name)) if name in _SHAPERS:
            yield node.args[0]
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1 if isinstance(value, int) or not value else 2 * value)
    if _can_be_dropped(node):
        yield ast.Pass()


def forced_conditions(parent, node):
    if isinstance(parent, ast.If | ast.IfExp) and node is parent.test:
        yield from (ast.Constant(True), ast.Constant(False))


def _can_be_dropped(node):
    """Not an assignment to local names alone: its absence is mostly a NameError, which proves nothing."""
    match node:
        case ast.Assign(targets=targets):
            parts = (part for target in targets for part in ast.walk(target))
            return any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts)
        case ast.Expr(value=ast.Call()) | ast.Return(value=None):
            return True
    return isinstance(node, ast.AugAssign | ast.Raise | ast.Break | ast.Continue | ast.Delete)


def _changed(node, **fields):
    other = copy(node)
    vars(other).update(fields)
    return other
