"""One module a scenario: its docstring heads its section, and `run(bench)` yields the rows."""
