"""The code under test, as units and their mutants. A unit is a function, a method or a module's constant."""

import ast
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import takewhile
from pathlib import Path

from tests.mutation.operators import forced_conditions, replacements

_UNMUTATED_FIELDS = {"annotation", "returns", "decorator_list", "exc"}  # `exc` is a refusal's wording
_CONTEXT_WORDS = 14


def digest(*texts):
    return sha256("\0".join(texts).encode()).hexdigest()[:16]


@dataclass(eq=False)
class Unit:
    path: Path
    module: str
    owner: str | None  # the class
    node: ast.FunctionDef | ast.Assign

    @cached_property
    def name(self):
        own = self.node.name if self.is_function else ast.unparse(self.node.targets[0])
        return ".".join(filter(None, (self.module, self.owner, own)))

    @property
    def is_function(self):
        return isinstance(self.node, ast.FunctionDef)

    @cached_property
    def digest(self):
        return digest(ast.dump(self.node))

    @cached_property
    def statements(self):
        """Coverage names a statement by its place in this list."""
        return [node for node in ast.walk(self.node) if isinstance(node, ast.stmt)]

    @cached_property
    def mutants(self):
        mutants, seen = [], Counter()
        for route in _routes([self.node]):
            *_, parent, node = route
            for replacement in (*replacements(node), *forced_conditions(parent, node)):
                text = _describe(route, replacement)
                seen[text] += 1
                text += f" #{seen[text]}" if seen[text] > 1 else ""
                statement = next(outer for outer in reversed(route) if isinstance(outer, ast.stmt))
                mutants.append(
                    Mutant(self, text, self.statements.index(statement), parent, node, replacement)
                )
        return mutants


@dataclass(eq=False)
class Mutant:
    unit: Unit
    text: str
    statement: int
    parent: ast.AST
    node: ast.AST
    replacement: ast.AST

    @property
    def key(self):
        return f"{self.unit.name}: {self.text}"

    def in_place(self):
        return _swapped(self.parent, self.node, self.replacement)


def units_of(path):
    """`path` is relative to the folder that the package is in."""
    module, body = ".".join(path.with_suffix("").parts), ast.parse(path.read_text()).body
    classes = [node for node in body if isinstance(node, ast.ClassDef)]
    # A layout is built at import, so a change to a constant in it would reach only half of its users.
    fields = [node for owner in classes for node in owner.body if not isinstance(node, ast.FunctionDef)]
    in_layouts = {name for field in fields for name in names_in(field)}
    for node in body:
        names = names_in(node.targets[0]) if isinstance(node, ast.Assign) else set()
        is_constant = "".join(names).isupper() and not names & in_layouts and "range" not in names_in(node)
        if isinstance(node, ast.FunctionDef) or is_constant:
            yield Unit(path, module, None, node)
    for owner in classes:
        for node in owner.body:
            if isinstance(node, ast.FunctionDef) and ast.unparse(node.body[-1]) != "...":
                yield Unit(path, module, owner.name, node)


def names_in(node):
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _routes(route):
    """Each node below the route's last, with all that encloses it."""
    for field, value in ast.iter_fields(route[-1]):
        if field in _UNMUTATED_FIELDS or isinstance(value, ast.arguments):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, ast.JoinedStr):
                yield [*route, child]
                yield from _routes([*route, child])


@contextmanager
def _swapped(parent, node, replacement):
    before = dict(vars(parent))
    for field, value in ast.iter_fields(parent):
        if value is node:
            setattr(parent, field, replacement)
        elif isinstance(value, list):
            setattr(parent, field, [replacement if item is node else item for item in value])
    try:
        yield
    finally:
        vars(parent).update(before)


def _describe(route, replacement):
    """Such as `if now_s {< -> <=} ends_s:`. It holds no line number, so it outlasts edits elsewhere."""
    *_, parent, node = route
    if isinstance(replacement, ast.Pass):
        return "drop " + "".join(_words(node)[: 2 * _CONTEXT_WORDS]).strip()
    statement = next(outer for outer in reversed(route) if isinstance(outer, ast.stmt))
    before = _words(statement)
    with _swapped(parent, node, replacement):
        after = _words(replacement if statement is node else statement)
    start = _shared_length(before, after)
    end = _shared_length(before[start:][::-1], after[start:][::-1])
    old, new = ("".join(words[start : len(words) - end]) for words in (before, after))
    head, tail = before[:start][-_CONTEXT_WORDS:], before[len(before) - end :][:_CONTEXT_WORDS]
    return f"{''.join(head)}{{{old} -> {new}}}{''.join(tail)}".strip()


def _shared_length(one, other):
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _words(statement):
    return re.findall(r"\de-\d+|[\w.]+|[<>=!*/+|&-]+|.", ast.unparse(statement).partition("\n")[0])
