"""Turn a script's text into nodes, by recursive descent. Each method reads one rule of bash's grammar."""

from __future__ import annotations

import re

from tenterhook.shell._scanner import Scanner
from tenterhook.shell._syntax import Budget, Node, ShellSyntaxError, Text, Word

# What may follow a list of commands, and so cannot start one.
CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
OPENERS = ("{", "if", "while", "until", "for", "select", "case", "function")
EMPTY_PARENTHESES = r"\([ \t]*\)"
CASE_BREAK = r";;&|;;|;&"


def parse(text: str, budget: Budget) -> Node:
    """Never fails on bad syntax: that part becomes an `unparsed` node."""
    budget.spend(characters=len(text))
    return _read_script(text, 0, False, budget)[0]


def _read_script(text: str, start: int, in_substitution: bool, budget: Budget) -> tuple[Node, int]:
    parser = _Parser(text, start, budget, in_substitution)
    with budget:
        return parser.script(), parser.position


class _Parser(Scanner):
    def __init__(self, text: str, position: int, budget: Budget, in_substitution: bool) -> None:
        super().__init__(text, position, budget, _read_script, in_substitution)
        self._commands: list[Node] = []  # the simple ones, in the top-level statement being read

    def script(self) -> Node:
        """A shell runs the lines before a mistake, and zsh may see none, so reading goes on past it."""
        script = Node("sequence")
        while True:
            self._commands = []
            start = self.position
            try:
                self.skip_lines()
                if self.take_end():
                    return script
                start = self.position
                script.children.append(self._statement())
            except ShellSyntaxError as error:
                script.children.append(Node("unparsed", self._commands, problem=str(error)))
                if self.at_end():
                    return script
                if self.position == start and not self.keyword(*CLOSERS):
                    self.position += 1

    def _list(self, may_be_empty: bool = False) -> Node:
        body = Node("sequence")
        self.skip_lines()
        while not self._at_closer():
            body.children.append(self._statement())
            self.skip_lines()
        if not body.children and not may_be_empty:
            raise self.unexpected()
        return body

    def _list_until(self, closer: str) -> Node:
        body = self._list()
        self.expect(closer)
        return body

    def _at_closer(self) -> bool:
        return self.at_end() or self.at((")", ";;", ";&")) or self.next_word() in CLOSERS

    def _statement(self) -> Node:
        chain = self._chain()
        if self.operator("&"):
            return Node("subshell", [chain])
        if not (self.operator(r";(?![;&])") or self.at("\n") or self._at_closer()):
            raise self.unexpected()
        return chain

    def _chain(self) -> Node:
        links = [self._pipeline()]
        while operator := self.operator(r"&&|\|\|"):
            self.skip_lines()
            links.append(Node(operator, [self._pipeline()]))
        return Node("chain", links) if len(links) > 1 else links[0]

    def _pipeline(self) -> Node:
        negated = False
        while self.keyword("!"):
            negated = not negated
        stages = [self._command()]
        while self.operator(r"\|&|\|(?!\|)"):
            self.skip_lines()
            stages.append(self._command())
        pipeline = Node("pipeline", stages) if len(stages) > 1 else stages[0]
        return Node("not", [pipeline]) if negated else pipeline

    def _command(self) -> Node:
        self.budget.spend(0, 16)
        word = self.next_word()
        if word in CLOSERS:
            raise self.unexpected()
        # Before a simple command, `time` is left to be a wrapper like any other.
        if word == "time" and self.take(r"time( +-p)?[ \t]*(?=\(|(\{|!|\[\[|for|while|until|if|case)\s)"):
            with self.budget:
                return self._pipeline()
        if word not in (*OPENERS, "[[") and not self.at("("):
            return self._simple_command()
        with self.budget:
            node = self._compound()
        while redirect := self.redirect():
            node.redirects.append(redirect)
        return node

    def _simple_command(self) -> Node:
        command = Node("command")
        self._commands.append(command)
        while True:
            if redirect := self.redirect():
                command.redirects.append(redirect)
            elif word := self.optional_word():
                command.words.append(word)
            else:
                break
        if not command.words and not command.redirects:
            raise self.unexpected()
        if len(command.words) == 1 and not command.redirects and self.operator(EMPTY_PARENTHESES):
            self._commands.pop()
            return self._function(command.words[0])
        return command

    def _compound(self) -> Node:
        if self.at("((") and (arithmetic := self.arithmetic()):
            return Node("command", words=[Word("((", [Text("((", True)]), Word("… ))", [arithmetic])])
        if self.operator(r"\("):
            return Node("subshell", [self._list_until(")")])
        match self.keyword(*OPENERS):
            case "{":
                return self._list_until("}")
            case "if":
                return self._if()
            case "while":
                return Node("while", [self._list_until("do"), self._list_until("done")])
            case "until":
                return Node("while", [Node("not", [self._list_until("do")]), self._list_until("done")])
            case "for" | "select":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self.required_word()
                self.operator(EMPTY_PARENTHESES)
                return self._function(name)
        return Node("command", words=self.test_words())

    def _function(self, name: Word) -> Node:
        self.skip_lines()
        if self.next_word() not in (*OPENERS, "[[") and not self.at("("):
            raise self.unexpected()
        return Node("function", [self._command()], [name])

    def _if(self) -> Node:
        node = Node("if", [self._list_until("then"), self._list()])
        while self.keyword("elif"):
            node.children += [self._list_until("then"), self._list()]
        if self.keyword("else"):
            node.children.append(self._list())
        self.expect("fi")
        return node

    def _for(self) -> Node:
        self.skip_blanks()
        if self.at("(("):
            return Node("while", [self._compound(), self._for_body()])
        name = self.required_word()
        if not re.fullmatch(r"\w+", name.source):
            raise ShellSyntaxError("a loop's variable has no plain name")
        self.skip_lines()
        items = []
        if self.keyword("in"):
            while item := self.optional_word():
                items.append(item)
        return Node("for", [self._for_body()], [name, *items])

    def _for_body(self) -> Node:
        self.operator(";")
        self.skip_lines()
        if self.keyword("{"):
            return self._list_until("}")
        self.expect("do")
        return self._list_until("done")

    def _case(self) -> Node:
        node = Node("case", words=[self.required_word()])
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while not self.keyword("esac"):
            self.operator(r"\(")
            node.words.append(self.required_word())
            while self.operator(r"\|"):
                node.words.append(self.required_word())
            self.expect(")")
            node.children.append(self._list(may_be_empty=True))
            if not self.operator(CASE_BREAK) and self.next_word() != "esac":
                raise self.unexpected()
            self.skip_lines()
        return node
