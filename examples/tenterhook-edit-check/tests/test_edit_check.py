def test_a_debugger_is_blocked_in_a_new_file_an_edit_and_a_heredoc(hooktester):
    tester = hooktester("edit-check")
    (tester.project / "old.py").write_text("run()\n")
    tester.write("new.py", "breakpoint()\n", expect="block")
    tester.edit("old.py", "run()", "breakpoint(); run()", expect="block")
    tester.bash("cat >> old.py <<'END'\nbreakpoint()\nEND", expect="block")


def test_only_new_lines_of_the_named_files_count(hooktester):
    tester = hooktester(
        "edit-check", settings={"edit-check": {"rules": [{"files": "*.js", "text": ".only("}]}}
    )
    (tester.project / "a.js").write_text("it.only(a)\nit(b)\n")
    tester.edit("a.js", "it(b)", "it(c)", expect="pass")
    tester.write("notes.md", "it.only(a)\n", expect="pass")
    tester.edit("a.js", "it(b)", "it.only(b)", expect="block")
