"""An exit code on a line of its own, at the start or the end of a result."""

import re

from injectors.signs import EDGE, Verdict

_MAX_FRAMING_LINES = 6
_MAY_STATE_ONE = re.compile(r"exit|return|rc=|failed with", re.I)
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
    r"(?:signal|background pids|process group pgid|wall time|duration|stderr|stdout)\b[^:]{0,12}:|</\w+>$|```$", re.I
)


def by_exit_code(text: str) -> Verdict | None:
    first = _stated(text[:EDGE].splitlines()[:_MAX_FRAMING_LINES], _PREAMBLE)
    last = _stated(text[-EDGE:].splitlines()[: -_MAX_FRAMING_LINES - 1 : -1], _POSTAMBLE)
    # Where both ends state one, a client wrote one and the command printed the other. Brackets are a client's.
    found = last if last and (not first or (last["bracket"] and not first["bracket"])) else first
    if not found:
        return _by_completed_process(text)
    if found["gloss"] and len(_GLOSSED.findall(text if len(text) < 2 * EDGE else text[:EDGE] + text[-EDGE:])) > 1:
        return None  # A table of what the codes mean.
    if (code := int(found["code"])) == 0:
        return Verdict("ok", exit_code=0)
    detail = text.partition("\nOutput:")[2] or text
    says_more = found["rest"] or found["gloss"] or ":" in found.string[found.end("code") :]
    return Verdict("failed", f"exit {code}", detail if says_more else detail.replace(found[0], "", 1))


def _by_completed_process(text: str) -> Verdict | None:
    if not (text.endswith(")") and (found := _COMPLETED_PROCESS.match(text, text.rfind("\n") + 1))):
        return None
    code = int(found[1])
    return Verdict("failed", f"exit {code}", text[found.end() : -1].strip()) if code else Verdict("ok")


def _stated(lines: list[str], framing: re.Pattern[str]) -> re.Match[str] | None:
    """An indented line is source code or data, unless it is an element."""
    for line in lines:
        if not (bare := line.strip()):
            continue
        ruled = line.startswith(("--", "==")) and bare.endswith(("--", "=="))
        words = bare.strip("-= ") if ruled else bare if bare[0] == "<" else line.rstrip()
        if _MAY_STATE_ONE.search(bare) and (found := _EXIT_LINE.fullmatch(words)):
            return found
        if not framing.match(bare):
            break
    return None
