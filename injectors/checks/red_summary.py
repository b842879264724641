"""The summary with which a test runner ends a run that failed."""

import re

from injectors.text import uncoloured

_TAIL_CHARS = 2500
_MAX_LINES = 25
_LINE_CHARS = 200
_MAY_BE_RED = re.compile(r"fail|error")
_RED = re.compile(
    r"(?:\[[\w:.-]{1,40}\] )?\s*(?:"
    r"(?:=+ )?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b.* in [\d.]+ ?s"  # pytest
    r"|FAILED \((?:failures|errors)=[1-9]"  # unittest
    r"|(?<![^\]] )FAIL(?:$|\t\S)|--- FAIL: \S"  # Go
    r"|(?:Tests|Test Suites|Test Files):? +(?:\d+ \w+, )*[1-9]\d* failed"  # Jest, Vitest
    r"|[1-9]\d* (?:failing|fail|failed)$|[#\u2139] fail [1-9]"  # Mocha, Bun, Playwright, Node
    r"|test result: FAILED|error: test (?:run )?failed"  # Cargo
    r"|Tests run: \d+, Failures: (?:[1-9]|0, Errors: [1-9])|BUILD FAIL(?:URE|ED)\b"  # Maven, Gradle
    r"|\d+ tests? completed, [1-9]\d* failed|Failed! +- Failed: +[1-9]|Test Run Failed\."  # Gradle, .NET
    r"|\d+ (?:examples?|tests?|runs?), (?:\d+ assertions, )?[1-9]\d* failures?"  # RSpec, ExUnit, Minitest
    r"|Tests: \d+, Assertions: \d+, (?:Errors|Failures): [1-9]"  # PHPUnit
    r"|\d+% tests passed, [1-9]\d* tests? failed|\[  FAILED  \] [1-9]"  # CTest, GoogleTest
    r")"
)


def ends_red(output: str) -> bool:
    tail = output[-_TAIL_CHARS:]
    if not _MAY_BE_RED.search(tail.lower()):
        return False
    return any(_RED.match(line[:_LINE_CHARS].rstrip()) for line in uncoloured(tail).splitlines()[-_MAX_LINES:])
