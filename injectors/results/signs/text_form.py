"""The forms in which tools and clients begin or end the text of a failure."""

import re

from injectors.clients import Phrases
from injectors.results.signs import EDGE, Verdict
from injectors.text import languages

_REASONS = (
    r"(?:client error|server error|bad request|unauthori[sz]ed|payment required|forbidden|not found|method not allowed"
    r"|request timeout|conflict|gone|unprocessable|too many requests|internal server error|not implemented"
    r"|bad gateway|service (?:temporarily )?unavailable|gateway time)"
)
_REQUEST = r"(?-i:GET|POST|PUT|PATCH|DELETE|HEAD) \S{1,300}"
_ANSWERED = r"(?:(?:the )?(?:server|api|upstream|service|endpoint) (?:returned|responded with)|received|got)(?: an?)?"
_HTTP_STATUS = re.compile(
    r"(?:error:? )?(?:HTTP(?:/[\d.]+)?(?:[ _]?(?:error|status|response))?(?:[ _]code)?"
    r"|(?:response )?status[ _]?(?:code)?"
    r"|error(?: code)?|(?:\w+ )?(?:request|call) (?:failed with|returned)(?: HTTP| status(?: code)?)?"
    rf"|{_ANSWERED} (?:HTTP(?: status| error)?|status|error)(?: code)?|(?:the )?server (?:returned|responded with)"
    rf"|(?:{_REQUEST}|request to \S{{1,300}}) (?:failed(?: with)?|returned):?(?: HTTP| status(?: code)?)?"
    r"|(?:client|server|api) error|<Response)(?! = )[\s:='\"(\[]{1,4}([45]\d\d)"
    # What follows tells a status from a sentence about one.
    rf"(?=[ \t\r]*$|[:;)\]'\"]|[.,](?!\d)| [-({{\[]| {_REASONS}| (?:for|from) )"
    rf"|(?:{_ANSWERED} )?([45]\d\d)[ :-]+{_REASONS}(?! (?:is|means|errors?)\b)",
    re.I | re.M,
)
_LISTS_A_STATUS = re.compile(rf"\W{{0,4}}(?:HTTP\S{{0,4}} |status:? |{_REQUEST} \D{{0,20}})?[1-5]\d\d\b(?!\.\d)", re.I)
_MAKES_A_REQUEST = re.compile(rf"{_REQUEST}|https?://|^(?:fetch|request|call|connect|download|send)ing\b", re.I)
_EXCEPTION = r"(?:[\w$]++\.)*[A-Z]\w*(?:Error|Exception|Expired|Interrupt|(?<=[a-z])Timeout(?!: [\d.]+\w{0,2}$))"
_NOTHING_WRONG = r"(?!\s*\(?(?:none|null|nil|false|no errors?|n/a|[\d.e-]+%?)\)?\.?\s*$)"
_ERRNO = (
    r"E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|NOTEMPTY|NOSPC|INVAL|BUSY|MFILE|ROFS|PIPE|TIMEDOUT|NOTFOUND|CONN[A-Z]+)"
)
_NAMED = r"(?: ['\"`][^'\"`\n]{1,200}['\"`])"
_GENERAL_OPENINGS = (
    r"(?:(?:tool|mcp|api|http|sql|database|network|connection|execution|runtime|validation|syntax|parse|fatal|script"
    r"|internal|unexpected|unknown|authentication|permission|timeout|input|call) ){0,2}(?:error|exception)"
    rf"(?: ?\[\w+\]| \([\w -]+\)| -?\d+(?: \(\w+\))?| TS\d+)?\**(?:[:\uff1a!]| - ){_NOTHING_WRONG}",
    r"\[(?:tool[ _])?error\]|<(?:tool_use_error|tool_error|error)>(?!\s*</)|(?:fatal|panic|failed|failure): (?!\d)",
    r"error (?:(?!handling|logging|reporting|tracking|monitoring|checking |correcting)(?-i:[a-z]+ing)|while|during|when"
    r"|occurred|in (?:tool|call|function)|from)\b",
    r"an? (?:unexpected |internal |unknown )?(?:error|exception) (?:has )?occurred|(?:error|failed)[.!]?\Z",
    r"traceback \(most recent call last\)|exception in thread |thread '[^']*'.{0,12} panicked at|npm (?:err!|error) ",
    r"failed to \w|(?:unable to|could not|couldn't|cannot) (?:open|read|write|connect|parse|access|execute|run|load)\b",
    rf"(?:the )?(?:tool|function|command)(?: call| execution)?{_NAMED}? (?:failed|timed out|(?:was )?not found)\b",
    r"(?:request|operation|execution|connection|authentication|validation) (?:failed|timed out|refused)\b(?!: 0)",
    rf"(?:the )?(?:file|directory|path)(?:{_NAMED}| \S*[./]\S+)? (?:not found|does not exist)(?:[:.]|$)",
    r"no such file or directory|(?:permission|access) denied(?:[:.]|$| \(| - )|rate limit (?:exceeded|reached)",
    r"timed out(?: after |[:.]|\Z)|segmentation fault(?: \(|:|$)|unknown (?:tool|function)\b|curl: \(\d+\) ",
    r"invalid (?:arguments?|parameters?|input|json|tool)\b(?::| for | passed| name)|[1-9]\d* validation errors?\b",
    r"time-?out after \d[\d.]* ?(?:m?s|sec\w*|milli\w+|min\w*)\b|rate[ -]limited(?:[,.;!]| - |: (?!false|no\b|0)|\Z)",
    r"(?:unauthori[sz]ed|forbidden|not authenticated|bad request|too many requests|internal server error|bad gateway"
    r"|service unavailable|gateway time-?out)(?:[.!]?\Z|: (?!false|none|no\b|\d)[a-z].*\Z)|(?-i:Not Found)\Z",
    r"(?:sorry, )?(?:something went wrong|there was (?:an error|a problem) [a-z]+ing)\b[^\n]{0,200}\Z",
    r"\((?:\w+\.)+\w+Error\) |\(psycopg2?\.errors\.|ORA-\d{5}: |SQLSTATE\[|no such (?:table|column): ",
    r"### (?:error\n(?!\n)|result\nerror: )",  # Playwright's MCP server.
    r"missing required (?:argument|parameter|field)s?\b",
    r"(?:tool|function) \S{1,100} (?:not found|does not exist|is not (?:available|a valid tool))|<system>error:",
    r"\u3010?" + languages.ERROR_HEADINGS,
)
_SHORT_CHARS = 400
_ERROR_SENTENCE = re.compile(languages.ERROR_SENTENCES, re.I)
_ACTION_FAILED = re.compile(languages.ACTION_FAILED, re.I)
_LOOKING = re.compile(languages.LOOKING, re.I)
_FINDING = re.compile(r"\b(?:test|check|probe|ping) failed", re.I)  # The tool worked, and that is what it found.
_EDIT_MISSED = re.compile(
    r"(?:[^\n]{0,40}\b)?(?:(?:old_?str(?:ing)?|string|text|pattern)(?: to replace)? (?:was )?not found"
    r"|could not find (?:the |a )?(?:exact |match|old|text|string))",
    re.I,
)
_OPENING = re.compile(
    rf"(?:Uncaught |Unhandled )?{_EXCEPTION}(?: \[\w+\])?(?::(?! ?(?:null|false|true)$)|\(|\Z)|{_ERRNO}\b[:,]"
    rf"|\[(?:Errno|WinError) -?\d+\]|-{{20,}}\n\w+ +Traceback \(most"
    rf"|\[?(?i:{'|'.join(_GENERAL_OPENINGS)})",
    re.M,
)
_DECORATION = "\u274c\u26a0\ufe0f\u2717\U0001f6ab* "
_LOG_LINE = re.compile(r"^\W?(?:INFO|DEBUG)\b", re.M)
_KILLED = re.compile(
    r"The (?:last )?command\b.*?(?:</command> timed out and has been killed|was cancelled because it took more than)",
    re.S,
)
_SHELL_COMPLAINT = re.compile(
    r"(?:[\w./-]*/)?-?[a-z][a-z\d_-]*(?:\.sh|\.\d+)?: (?:(?:.*: )?(?:\[Errno \d+\] )?"
    r"(?:No such file or directory|Permission denied|[Cc]ommand not found|Is a directory|Not a directory"
    r"|Operation not permitted|No module named \S+)(?:: \S+)?|\d+: \S+: not found)"
    r"|'[^']+' is not recognized as an internal or external command.*|operable program or batch file\."
    r"|'[^']+' 不是内部或外部命令.*|[\w./-]+: .*(?:没有那个文件或目录|未找到命令|权限不够)|(?:zsh|\(eval\)):\d+: .+"
)
_LAST_LINE = re.compile(
    r"MCP error -?\d+|\[?(?:The )?[Cc]ommand timed out after \d|Segmentation fault(?: \(|$)"
    r"|make(?:\[\d+\])?: \*\*\* "
)
_GAVE_UP = re.compile(
    rf"(?:[\w.-]+: )?(?:fatal|[Ee]rror)(?::| \(at ){_NOTHING_WRONG}|curl: \(\d+\) |npm (?:error|ERR!) "
    r"|\W*(?:ELIFECYCLE|Some errors were emitted|Failed with exit code [1-9])|Found [1-9]\d* errors?\.$"
    r"|\S+ (?:ERROR task failed|\w+: Exited with code [1-9])"
    r"|[\w.-]+: (?:unrecognized|illegal|invalid|unknown) (?:flag|option)|For more information, try '--help'"
)
_EXCEPTION_LINE = re.compile(rf"(?:Uncaught )?(?:{_EXCEPTION}|Exception|Error|(?:\w+\.)+[A-Z]\w+)(?: \[\w+\])?(?::.*)?")
_RAISED_LAST = re.compile(r'  File ".*\n(?:  .*\n)*+(?:\w+\.)*+[A-Z]\w*+(?:(:.*)((?:\n.+){0,3}))?\Z')
# What follows a traceback is either the rest of its message, or a program that logged it and went on.
_WENT_ON = re.compile(
    r"^[\d\[]|\b(?:info|debug|warn|done|ok\b|pass|succe|recover|retry|continu|finish|complet|ignor|skip|fall|handled)",
    re.I | re.M,
)
# The end of PowerShell's error record, which is never translated, or its concise form. A native command's record
# says only that it wrote to stderr.
_POWERSHELL = re.compile(
    r"\n(?: +\+ FullyQualifiedErrorId *: (?!NativeCommandError)\S.*(?:\n +\S+){0,2}\Z"
    r"|Line \|\n +\d+ \|.*\n +\| +~+(?:\n +\| .*){1,6}\Z"
    r"|\S+ ?: The term '.*' is not recognized as .*(?:\n.*)?\Z"
    r"|[A-Z][a-z]+-[A-Z]\w+: (?:Cannot|Could not) .*\Z)"
)
_SCRIPT_FRAME = re.compile(r"\s+at .+:\d+\)?|Node\.js v[\d.]+|\s+\.\.\. \d+ more")


def by_form(text: str, phrases: Phrases, lookup: bool = False, prints: bool = False) -> Verdict | None:
    """A lookup may tell of something else that failed, and a command that `prints` may show an old stack trace."""
    if not text:
        return None
    head, lines = text[:EDGE].lstrip(_DECORATION), _last_lines(text, 2)
    if found := _http_status(head):
        return Verdict("failed", f"HTTP {found[1] or found[2]}", head[found.end() :] if found[1] else head)
    if _KILLED.match(text):
        return Verdict("failed", "", "timed out and was killed")
    is_a_printed_error = text.endswith(("isError=True", "isError=True)")) and "content=[" in head
    if _opens_with_an_error(head, phrases) or is_a_printed_error or phrases.failure_endings.match(lines[-1], 0, EDGE):
        return Verdict("failed", "", text)
    says_so = not prints and len(text) <= _SHORT_CHARS and _says_it_failed(head, lookup)
    if says_so or (not prints and _ends_in_a_stack_trace(text, lines)):
        return Verdict("failed", "", text)
    return _by_last_line(text, lines)


def ends_in_giving_up(output: str) -> bool:
    """Whether a command's last line is one with which programs and task runners fail."""
    return bool(_GAVE_UP.match(output[-EDGE:].rpartition("\n")[2]))


def _last_lines(text: str, count: int) -> list[str]:
    """Only the end is split, with one piece to spare for a final newline."""
    pieces = text[-EDGE * 3 :].rsplit("\n", count + 1)[-count - 1 :]
    return "\n".join(pieces).splitlines()[-count:]


def _http_status(text: str) -> re.Match[str] | None:
    """The pattern is slow, so it sees only a text with the first digit of a failure's status."""
    return _HTTP_STATUS.match(text) if "4" in text or "5" in text else None


def _opens_with_an_error(head: str, phrases: Phrases) -> bool:
    return bool(
        (_OPENING.match(head) and not _LOG_LINE.search(head))
        or phrases.failure_openings.match(head)
        or (head.startswith("[") and phrases.failure_openings.match(head[1:]))
    )


def _by_last_line(text: str, lines: list[str]) -> Verdict | None:
    last = lines[-1][:EDGE]
    if (found := _http_status(last)) and not _ends_a_listing(found, lines):
        return Verdict("failed", f"HTTP {found[1] or found[2]}", last)
    if _SHELL_COMPLAINT.fullmatch(last) or _LAST_LINE.match(last):
        return Verdict("failed", "", text if len(_last_lines(text, 4)) <= 3 or last.startswith("make") else last)
    return None


def _says_it_failed(head: str, lookup: bool) -> bool:
    if found := _ACTION_FAILED.match(head):
        return not _FINDING.search(found[0]) and (not lookup or bool(_LOOKING.search(found[0])))
    return bool(_ERROR_SENTENCE.match(head) or (not lookup and _EDIT_MISSED.match(head)))


def _ends_a_listing(status: re.Match[str], lines: list[str]) -> bool:
    """A bare `404 Not Found` is an outcome only after a request."""
    previous = lines[-2][:EDGE] if len(lines) > 1 else ""
    bare = status.start(2) == 0 and " for url" not in status.string
    return bool(_LISTS_A_STATUS.match(previous)) or (bare and not _MAKES_A_REQUEST.search(previous))


def _ends_in_a_traceback(text: str) -> bool:
    """Whatever the exception is called, and also where its message runs on."""
    start = text.rfind('\n  File "', -EDGE * 3)
    if start < 0 or not (found := _RAISED_LAST.match(text, start + 1)) or "Traceback (most recent call" not in text:
        return False
    if not (more := found[2]):
        return True
    if (message := found[1][1:].strip()) and message in more:  # A handler printed it again.
        return False
    return not _WENT_ON.search(more) and (found[1].rstrip().endswith(":") or not more[1].isupper())


def _ends_in_a_stack_trace(text: str, lines: list[str]) -> bool:
    # A record of more than two lines ends in an indented one.
    if _POWERSHELL.search("\n".join(["", *(_last_lines(text, 10) if lines[-1].startswith(" ") else lines)])):
        return True
    if len(lines) < 2:
        return False
    if '"' in text and _ends_in_a_traceback(text):  # A frame quotes its file, and one character is found quickly.
        return True
    if _EXCEPTION_LINE.fullmatch(lines[-1]):
        end = text[-EDGE * 6 :]
        in_a_notebook = not lines[-2].strip() and "--> " in end and "Traceback (most recent call last)" in text
        return in_a_notebook or (lines[-2].startswith("  ") and 'File "' in end)
    return bool(_SCRIPT_FRAME.fullmatch(lines[-1])) and any(
        _EXCEPTION_LINE.fullmatch(line) or line.startswith("Exception in thread ")
        for line in text[-EDGE * 3 :].splitlines()
    )
