"""The runners of Go, Rust, C and C++."""

from functools import partial

from injectors.checks.runners.record import SOME, Builder, Linter, Program, TestRunner

_CARGO_NARROWING = "-p --package --test --bin --example --exclude --skip --manifest-path -E --filterset --partition"
_cargo = partial(Program, narrowing=_CARGO_NARROWING, operands="test names")
_go = partial(Program, includes="go build", operands="packages", recursive=True)

RUNNERS = {
    "go": TestRunner(
        _go("go test", "-run -skip -bench", aliases="gotestsum"),
        summary=(r"--- FAIL: |FAIL$|FAIL\s+\S+\s+(?:[\d.]+s|\[\w+ failed\])", "FAIL\tex.org/calc\t0.01s"),
        red=(r"DONE \d+ tests.* \d+ (?:failure|error)|Go test: .*\b[1-9]\d* failed", "DONE 3 tests, 1 failure in 0.2s"),
        green=(
            rf"ok +\t?\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|DONE {SOME} tests(?:, \d+ skipped)? in",
            "ok  \tex.org/calc\t0.01s",
        ),
        empty=(r"ok .*\[no tests to run\]", "ok  \tex.org/calc\t0.01s [no tests to run]"),
        failing=(r"--- FAIL: ([^\s/]+)", "--- FAIL: TestAdds (0.00s)"),
        message=(r"\w+_test\.go:\d+: (.+)|Error: +\t(.+)|(panic: .+)", "    a_test.go:9: expected 1 to be 2"),
        compiler="go-build",
        per_package=True,
    ),
    "go-build": Builder(
        _go("go build", silent=True),
        _go("go vet", kind="lint", silent=True),
        _go("staticcheck", kind="lint", includes="", silent=True),
        red=(r"(?:vet: )?\S+\.go:\d+:\d+: ", "./a.go:3:9: undefined: b"),
    ),
    "golangci": Linter(
        _go("golangci-lint run", operands="paths"),
        red=(rf"{SOME} issues:$|\S+\.go:\d+(?::\d+)?: .* \([a-z]\w+\)$", "2 issues:"),
        green=(r"0 issues\.$", "0 issues."),
        compiler="go-build",
    ),
    "cargo": TestRunner(
        _cargo("cargo test", aliases="cargo t", includes="cargo build, cargo check, cargo nextest"),
        _cargo("cargo nextest", includes="cargo build, cargo check, cargo test"),
        summary=("test result: FAILED|error: test (?:run )?failed", "test result: FAILED. 2 passed; 1 failed"),
        red=(rf"test .+ \.\.\. FAILED$|Summary \[.* {SOME} failed", "Summary [0.1s] 3 tests run: 2 passed, 1 failed"),
        green=(r"test result: ok\. [1-9]|Summary \[.* passed(?!.* failed)", "test result: ok. 3 passed; 0 failed"),
        empty=(r"test result: ok\. 0 passed", "test result: ok. 0 passed; 0 failed"),
        failing=(r"test (\S+) \.\.\. FAILED|---- (\S+) stdout ----|FAIL \[.*\] .* (\S+)$", "test adds ... FAILED"),
        message=(r"((?:\w*Error|error): .+)", "Error: expected 1 to be 2"),
        compiler="rustc",
        per_package=True,
    ),
    "rustc": Builder(
        _cargo("cargo build", aliases="cargo b", includes="cargo check"),
        _cargo("cargo check", aliases="cargo c"),
        _cargo("cargo clippy", kind="lint", includes="cargo check"),
        red=(r"error\[E\d+\]|error: could not compile", "error: could not compile `calc`"),
        green=(r"Finished .* target\(s\) in ", "    Finished `dev` profile target(s) in 0.2s"),
    ),
    "ctest": TestRunner(
        Program("ctest", "-R -E -L --test-dir"),
        summary=(rf"\d+% tests passed, {SOME} tests? failed|\[  FAILED  \] [1-9]", "50% tests passed, 1 tests failed"),
        green=("100% tests passed", "100% tests passed, 0 tests failed out of 2"),
        failing=(r"\d+ - (\S+) \(Failed", "\t  1 - adds (Failed)"),
    ),
    "cc": Builder(
        Program("cmake", "--target", needs="--build", silent=True),
        Program("javac", silent=True),
        red=(r"\S+\.(?:[ch](?:pp)?|cc|java):\d+(?::\d+)?: (?:fatal )?error: ", "a.c:3:5: error: expected ';'"),
    ),
}
