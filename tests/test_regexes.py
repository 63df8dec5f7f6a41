"""Python before 3.11.5 loses its place when a round of `(?:...)*+` fails midway. `(?>...)*+` is sound."""

import ast
import importlib
import re
from pathlib import Path
from re import _parser

import pytest

import tenterhook
import tenterhook_plugins

POSSESSIVE = r"[*+?}]\+"
SOUND = {_parser.ATOMIC_GROUP, _parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY}


def has_unsound_repeat(node):
    if isinstance(node, tuple) and node[0] is _parser.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) != 1 or body[0][0] not in SOUND:
            return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(has_unsound_repeat, node))


def is_unsound(text):
    try:
        return has_unsound_repeat(_parser.parse(text))
    except re.error:  # prose, or part of a pattern
        return re.search(r"\)(?:[*+?]|\{[\d,]+\})\+", text) is not None


def text_of(node, module):
    """In an f-string, a constant of the module is filled in, and anything else stands as a 1."""
    if isinstance(node, ast.JoinedStr):
        return "".join(text_of(part, module) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return str(vars(importlib.import_module(module)).get(ast.unparse(node.value), 1))
    return node.value if isinstance(node.value, str) else ""


def possessive_strings(node, module):
    if not isinstance(node, ast.JoinedStr | ast.Constant):
        for child in ast.iter_child_nodes(node):
            yield from possessive_strings(child, module)
    elif re.search(POSSESSIVE, ast.unparse(node)):
        yield text_of(node, module)


@pytest.mark.parametrize("package", [tenterhook, tenterhook_plugins])
def test_every_group_that_the_source_repeats_possessively_is_atomic(package):
    top = Path(package.__file__).parent
    found = []
    for path in top.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if re.search(POSSESSIVE, source):
            module = ".".join(path.relative_to(top.parent).with_suffix("").parts)
            found += [(module, text) for text in possessive_strings(ast.parse(source), module)]
    assert found
    assert [(module, text) for module, text in found if is_unsound(text)] == []


def test_the_check_tells_sound_repeats_from_unsound_ones():
    assert all(map(is_unsound, ["(?:ab?c)*+", "a|(b(?:c|de){1,8}+)", "(a)++", "(?=(?:ab)?+)", "b)*+"]))
    assert not any(map(is_unsound, ["(?>ab?c)*+", r"[)]*+\d++.?+", "(?:ab)*", "g++"]))
