"""What runners print when they fail and when they pass. Written by a model after the real forms, and model-labelled."""

PYTEST_RED = "F.\nFAILED tests/test_a.py::test_add - assert 1 == 2\n1 failed, 1 passed in 0.02s"
PYTEST_GREEN = "..\n2 passed, 1 warning in 0.02s"
GO_RED = "--- FAIL: TestAdd (0.00s)\n    --- FAIL: TestAdd/zero (0.00s)\nFAIL\nFAIL\tex.org/calc\t0.01s\nFAIL"
GO_GREEN = "ok  \tex.org/calc\t0.01s\n?   \tex.org/cmd\t[no test files]"
JEST_RED = "FAIL src/a.test.js\n  ● calc \u203a adds\n\nTests:       1 failed, 2 passed, 3 total"
JEST_GREEN = "Tests:       3 passed, 3 total"
