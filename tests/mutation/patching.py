"""Puts changed code into the running process, so that no file is written and nothing is imported again."""

import ast
import gc
import math
import sys
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType

from tests.mutation.source import names_in


class Patcher:
    def __init__(self, units):
        self._units = units
        for unit in units:
            vars(import_module(unit.module))["_quotient"] = _quotient
        self._functions = {
            (thing.__code__.co_filename, thing.__code__.co_firstlineno): thing
            for thing in gc.get_objects()
            if type(thing) is FunctionType
        }

    def install(self, unit):
        """Takes the unit's tree as it stands."""
        if unit.is_function:
            self._function(unit).__code__ = _code(unit, deepcopy(unit.node))
        else:
            self._set_constant(unit)

    def probes(self):
        """Returns flags by unit, one a statement, and a function after whose call the statements set them."""
        flags, codes = {}, {}
        for number, unit in enumerate(unit for unit in self._units if unit.is_function):
            name, node = f"_ran_{number}", deepcopy(unit.node)
            flags[unit] = vars(sys.modules[unit.module])[name] = bytearray(len(unit.statements))
            codes[self._function(unit)] = _code(unit, _with_probes(node, name))

        def switch_on():
            for function, code in codes.items():
                function.__code__ = code

        return flags, switch_on

    def _function(self, unit):
        first_line = min(node.lineno for node in (unit.node, *unit.node.decorator_list))
        return self._functions[str(Path.cwd() / unit.path), first_line]

    def _set_constant(self, unit):
        """Also in the modules that imported it, and in the constants that are worked out from it."""
        home = vars(sys.modules[unit.module])
        names = names_in(unit.node.targets[0])
        before = {name: home[name] for name in names}
        exec(compile(ast.unparse(unit.node), unit.path, "exec"), home)
        for module in {other.module for other in self._units}:
            scope = vars(sys.modules[module])
            scope.update({name: home[name] for name in names if scope.get(name) is before[name]})
        for other in self._units:
            if not other.is_function and names & names_in(other.node.value):
                self._set_constant(other)


def _with_probes(function, flags_name):
    statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt)]
    probes = {node: ast.parse(f"{flags_name}[{index}] = 1").body[0] for index, node in enumerate(statements)}
    for node in list(ast.walk(function)):
        for field, block in ast.iter_fields(node):
            if isinstance(block, list) and block and isinstance(block[0], ast.stmt):
                setattr(node, field, [part for statement in block for part in (probes[statement], statement)])
    return function


def _code(unit, node):
    if any(ast.unparse(decorator).endswith("kernel") for decorator in node.decorator_list):
        node = _DivideAsCompiled().visit(node)
    tree = ast.parse(f"class {unit.owner or 'Outer'}: pass")
    tree.body[0].body = [node]
    for part in ast.walk(tree):
        if isinstance(part, ast.expr | ast.stmt):
            part.lineno = part.end_lineno = getattr(part, "lineno", unit.node.lineno)
            part.col_offset = part.end_col_offset = 0
    code = compile(tree, Path.cwd() / unit.path, "exec")
    for name in (tree.body[0].name, node.name):
        code = next(inner for inner in code.co_consts if type(inner) is CodeType and inner.co_name == name)
    return code


class _DivideAsCompiled(ast.NodeTransformer):
    """Compiled code divides by zero without an error, so such an error must not count as a kill."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.Div):
            return node
        return ast.Call(ast.Name("_quotient", ast.Load()), [node.left, node.right], [])


def _quotient(dividend, divisor):
    try:
        return dividend / divisor
    except ZeroDivisionError:
        return dividend * math.copysign(math.inf, divisor.real)
