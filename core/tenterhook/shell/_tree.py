"""Give an outline its structure with tree-sitter, and check that the tree accounts for every word."""

from __future__ import annotations

from itertools import accumulate

import tree_sitter
import tree_sitter_bash

from tenterhook.shell._outline import NOT, Outline
from tenterhook.shell._syntax import OPERATORS, Node, ShellSyntaxError, group

BASH = tree_sitter.Language(tree_sitter_bash.language())
# The grammar nests these wrongly at times, so they are flattened and grouped again by precedence.
FLATTENED = {"list", "pipeline", "redirected_statement"}


class TreeReader:
    def __init__(self, outline: Outline) -> None:
        self.symbols = outline.symbols
        self.budget = outline.budget
        self.unclaimed = dict(outline.originals)
        starts = accumulate((len(symbol) + 1 for symbol in self.symbols), initial=0)
        self.index_at = {start: index for index, start in enumerate(starts)}

    def script(self) -> Node:
        root = tree_sitter.Parser(BASH).parse(" ".join(self.symbols).encode() + b"\n").root_node
        if root.has_error:
            raise ShellSyntaxError("it is not valid bash")
        script = self.sequence(root.children)
        if self.unclaimed:
            raise ShellSyntaxError("some words belong to no command")
        return script

    def claim(self, tree: tree_sitter.Node, into: Node) -> Node:
        """Give `into` what the tree stands for, which must be adjacent words not yet claimed."""
        first, end = self.index_at.get(tree.start_byte), self.index_at.get(tree.end_byte + 1)
        if first is None or end is None or not all(index in self.unclaimed for index in range(first, end)):
            raise ShellSyntaxError("it is not valid bash")
        for index in range(first, end):
            into.add(self.unclaimed.pop(index))
        return into

    def sequence(self, trees: list[tree_sitter.Node]) -> Node:
        items: list[Node | str] = []
        pending = trees[::-1]
        while pending:
            tree = pending.pop()
            if tree.type in FLATTENED:
                pending += tree.children[::-1]
            elif tree.type == "command":
                items.append("!" if tree.text == NOT.encode() else self.claim(tree, Node("command")))
            elif tree.type == "file_redirect" and items and isinstance(items[-1], Node):
                stray = self.claim(tree, Node("command"))
                if stray.words:
                    raise ShellSyntaxError(f"{stray.words[0].source} follows a compound command")
                items[-1].redirects += stray.redirects
            elif tree.is_named:
                with self.budget:
                    items.append(self.compound(tree))
            elif tree.type in OPERATORS:
                items.append(tree.type)
        return group(items)

    def compound(self, tree: tree_sitter.Node) -> Node:
        children = tree.children
        match tree.type:
            case "compound_statement" | "do_group" | "else_clause":
                return self.sequence(children)
            case "subshell":
                return Node("subshell", [self.sequence(children)])
            case "if_statement":
                return Node("if", self.branches(children))
            case "while_statement":
                condition = self.sequence(children[:-1])
                if children[0].type == "until":
                    condition = Node("not", [condition])
                return Node("loop", [condition, self.compound(children[-1])])
            case "for_statement":
                return self.headed("loop", children[:-1], [self.compound(children[-1])])
            case "function_definition":
                return self.headed("function", children[:1], [self.sequence(children[3:])])
            case "case_statement":
                return self.case(children)
        raise ShellSyntaxError("it is not valid bash")

    def headed(self, kind: str, header: list[tree_sitter.Node], bodies: list[Node]) -> Node:
        node = Node(kind, bodies)
        for tree in header:
            if tree.is_named:
                self.claim(tree, node)
        return node

    def branches(self, trees: list[tree_sitter.Node]) -> list[Node]:
        then = [tree.type for tree in trees].index("then")
        clauses = [tree for tree in trees if tree.type in ("elif_clause", "else_clause")]
        body = [tree for tree in trees[then:] if tree.type not in ("elif_clause", "else_clause")]
        nodes = [self.sequence(trees[:then]), self.sequence(body)]
        for clause in clauses:
            nodes += (
                self.branches(clause.children) if clause.type == "elif_clause" else [self.compound(clause)]
            )
        return nodes

    def case(self, trees: list[tree_sitter.Node]) -> Node:
        header, bodies = trees[:2], []
        for item in (tree.children for tree in trees if tree.type == "case_item"):
            end = [tree.type for tree in item].index(")")
            header += item[:end]
            bodies.append(self.sequence(item[end:]))
        return self.headed("case", header, bodies)
