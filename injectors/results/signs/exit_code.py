"""An exit code at the start or the end of a result: on a line of its own, or in the header that Codex writes."""

import re

from injectors.clients import Phrases
from injectors.results.json_value import number
from injectors.results.signs import EDGE, Verdict, exited

_MAX_FRAMING_LINES = 10
_EXIT_LINE = re.compile(
    r"(?P<bracket>[\[(<])?\**"
    r"(?:(?:error:? )?(?:the )?(?:last )?(?:command|process|script|program)\b(?!:).{0,200}?\b)?"
    r"(?:(?:(?:finished|failed|completed|exited|terminated|ended) with |returned )?(?:a )?(?:non-?zero )?"
    r"(?:exit[ _-]?(?:code|status)|return[ _-]?code)"
    r"|exited(?: with(?: non-?zero)?(?: code| status(?: code)?)?)?|failed with code|rc(?==)|exit(?=[:=])"
    # A bare `exit 1` is the last line of many a script.
    r"|(?<=[\[(])exit)"
    r"(?! = )[\s:=>*`]{0,6}\(?(?P<code>-?\d{1,10})"
    r"(?:</\w+>|[.\])*`]{0,3}|[.\])]{0,2}:.*|[.\])]{1,2} (?P<rest>.*)| ?[(,|].{0,80}"
    r"| [-\u2013\u2014] (?P<gloss>\D.*))",
    re.I,
)
_GLOSSED = re.compile(r"(?:code|status):? \d{1,3} [-\u2013\u2014] ", re.I)
_COMPLETED_PROCESS = re.compile(r"(?:subprocess\.)?CompletedProcess\(args=.{0,2000}?, returncode=(-?\d{1,10})[,)]")
# Lines that some clients put before the exit code, and after it.
_PREAMBLE = re.compile(
    r"(?:chunk id|wall time|command|directory|cwd|duration|status|pid)\b[^:]{0,12}:|\$ |<\w+>$|<exception>"
    r"|command executed in terminal",
    re.I,
)
_POSTAMBLE = re.compile(
    r"(?:signal|background pids|process group pgid|wall time|duration|elapsed|execution time|stderr|stdout)"
    r"\b[^:]{0,12}:|</\w+>$|```$",
    re.I,
)
# Any field or rule, for a tool that runs something. In other results, such lines beside an exit code are a record.
_FIELD = re.compile(r"[\[(]?\w[\w ()-]{0,30}[:=] ?\S.{0,80}$|<(\w+)>.{0,80}</\1>$|([-=])\2\2(?:.{0,40}\2)?$")
_OUTPUT_OPENS = re.compile(r"(?:^|\n)(?:Output:|Code output:|<output>) ?")
_OUTPUT_CLOSES = re.compile(r"</output>$|Error: \(none\)$")
_FRAME = re.compile(
    r"(?:(?:Chunk ID: \w+|Wall time: [^\n]{1,40}|(?:Original token count|Total output lines): \d+"
    r"|(?:Process exited with code|Exit code:) (?P<code>-?\d{1,10})"
    r"|Process running with session ID (?P<job>[\w-]{1,60}))\n){1,6}Output:(?:\n|\Z)"
)


def by_exit_code(text: str, phrases: Phrases, amid_fields: bool = False) -> Verdict | None:
    head = text[:EDGE].splitlines()
    first = _stated(head[:_MAX_FRAMING_LINES], _PREAMBLE, amid_fields)
    last = _stated(text[-EDGE:].splitlines()[: -_MAX_FRAMING_LINES - 1 : -1], _POSTAMBLE, amid_fields)
    if first and last and first[0] == last[0] and not _stated(head, _PREAMBLE, False):
        first = None  # Both ends have led to one line, and fields before it are the output.
    # Where both ends state one, a client wrote one and the command printed the other. Brackets are a client's.
    found = last if last and (not first or (last["bracket"] and not first["bracket"])) else first
    if not found:
        return _by_clients_statement(text, phrases) or _by_completed_process(text)
    if found["gloss"] and _is_a_table_of_codes(text):
        return None
    if found is first:
        output, after = _output_after(found, last, text), ""
    else:
        before, _, after = text.rpartition(found[0])
        output = _output_before(before)
    output = _without_framing(output, phrases)
    if _says_more(found):
        return exited(int(found["code"]), output, text.partition("\nOutput:")[2] or text)
    return exited(int(found["code"]), output, "" if output else _without_framing(after, phrases))


def _is_a_table_of_codes(text: str) -> bool:
    return len(_GLOSSED.findall(text if len(text) < 2 * EDGE else text[:EDGE] + text[-EDGE:])) > 1


def _says_more(stated: re.Match[str]) -> bool:
    return bool(stated["rest"] or stated["gloss"]) or ":" in stated.string[stated.end("code") :]


def _output_after(first: re.Match[str], last: re.Match[str] | None, text: str) -> str:
    output = (first["rest"] or "") + text.partition(first[0])[2]
    opens = _OUTPUT_OPENS.search(output, 0, EDGE)
    if opens and all(not line or _PREAMBLE.match(line) for line in output[: opens.start()].splitlines()):
        output = output[opens.end() :]
    if last and last["code"] == first["code"] and not last["rest"]:  # It is stated at both ends.
        output = output.removesuffix(last[0])
    return output


def _output_before(before: str) -> str:
    opens = _OUTPUT_OPENS.search(before, 0, EDGE) if before.startswith(("Command:", "Output:")) else None
    return before[opens.end() :] if opens else before


def _without_framing(output: str, phrases: Phrases) -> str:
    output = output.strip()
    for _ in range(_MAX_FRAMING_LINES):
        start = output.rfind("\n") + 1
        if not (_OUTPUT_CLOSES.match(output, start) or phrases.framing_lines.match(output[start : start + EDGE])):
            break
        output = output[:start].rstrip()
    return output


def _by_clients_statement(text: str, phrases: Phrases) -> Verdict | None:
    found = _statements(text, max(0, len(text) - EDGE), len(text), phrases)
    if not found and len(text) > EDGE:
        found = _statements(text, 0, EDGE, phrases)[:1]
    if not found or (code := number(next((group for group in found[-1].groups() if group), None))) is None:
        return None
    return exited(code, _without_framing(text[: found[-1].start()] + text[found[-1].end() :], phrases))


def _statements(text: str, start: int, end: int, phrases: Phrases) -> list[re.Match[str]]:
    """Tried only where a line begins, since a search would try every pattern at every character."""
    first = None if start else phrases.exit_code_statements.match(text, 0, end)
    later = phrases.exit_code_after_newline.finditer(text, start - 1 if start else 0, end)
    return [first, *later] if first else list(later)


def _by_completed_process(text: str) -> Verdict | None:
    if not (text.endswith(")") and (found := _COMPLETED_PROCESS.match(text, text.rfind("\n") + 1))):
        return None
    return exited(int(found[1]), text, text[found.end() : -1].strip())


def _stated(lines: list[str], framing: re.Pattern[str], amid_fields: bool) -> re.Match[str] | None:
    """An indented line is source code or data, unless it is an element."""
    for line in lines:
        if not (bare := line.strip()):
            continue
        lower = bare.lower()
        if "exit" in lower or "code" in lower or "rc=" in lower:  # `_EXIT_LINE` is slow.
            ruled = line.startswith(("--", "==")) and bare.endswith(("--", "=="))
            words = bare.strip("-= ") if ruled else bare if bare[0] == "<" else line.rstrip()
            if found := _EXIT_LINE.fullmatch(words):
                return found
        if not (framing.match(bare) or (amid_fields and _FIELD.match(line))):
            break
    return None


def by_frame(text: str) -> Verdict | None:
    """By the header that Codex writes. Where that has neither a job nor an exit code, the output has `returned`."""
    if not (found := _FRAME.match(text)):
        return None
    output = text[found.end() :].strip("\n")
    if found["job"]:
        return Verdict("running", output=output, job=found["job"])
    return exited(int(found["code"]), output) if found["code"] else Verdict("returned", output=output)
