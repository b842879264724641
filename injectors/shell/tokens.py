"""Cuts a shell script into words, and outlines the rest for tree-sitter: `a -x | b > f` has the outline `w | w`.

tree-sitter-bash misreads valid words, redirections and here-documents, often without reporting an error: it joins
`a` and a next line that starts with a backslash, and reads `<<E;` as the delimiter `E;`. So it is shown none of them.
"""

import codecs
import re
from contextlib import suppress
from typing import Literal

from msgspec import Struct

_MAX_TOKENS = 2000  # A pipeline with a syntax error costs tree-sitter the square of its length.
_MAX_NESTING = 24
_MAX_PASSES = 4  # Over the text. `((` is read again if it turns out to be two brackets.

_WORD_ENDS = r"(?=(?:\\\n)*+(?:[ \t\n|&;()<>]|\Z))"
_OPENS = rf"(?:if|while|until|for|select|case|function|\{{|\[\[){_WORD_ENDS}"
_TOKEN = re.compile(
    rf";;&?|;&|&&|\|[|&]?|[;\n()]|&(?!>)|{_OPENS}|(?:then|elif|else|fi|do|done|esac|\}}|!){_WORD_ENDS}"
    rf"|time(?:[ \t]+-p)?(?=[ \t]*\(|[ \t]+(?:{_OPENS}|! |time ))|coproc[ \t]+(?:\w+[ \t]+(?={_OPENS}|\())?"
)
_ENDS_A_COMMAND = frozenset(("w", ")", "}", "fi", "done", "esac"))
_NEEDS_AN_END = frozenset(("\n", "then", "elif", "else", "fi", "do", "done", "esac", "}"))
FUNCTION = "x ( )"
_BLANK = re.compile(r"(?:[ \t]++|\\\n)*+(?:#.*)?")
_IN, _ESAC, _TEST_ENDS = (re.compile(word + _WORD_ENDS) for word in ("in", "esac", r"\]\]"))
_TEST_OPERATOR = re.compile(r"[|&;()<>]+#?")
_NO_PARAMETERS = re.compile(r"\([ \t]*\)")
_SUBSCRIPT = re.compile(r"[A-Za-z_]\w*+\[")
_REDIRECTION = re.compile(r"(\d*+|\{\w++\})(<<[<-]?|&?>>|&>|[<>]&|<>|>\||[<>](?!\())")
# Most words hold no expansion, and most commands only such words. One match reads them.
_EASY_WORD = re.compile(r"""(?:[^ \t\n|&;()<>'"\\$`]++|'[^']*+'|"(?:[^"\\$`]++|\\.)*+")++""")
_EASY_WORDS = re.compile(rf"(?: *+(?!#){_EASY_WORD.pattern}(?![^ \n|;]))*+ *+")
_PROGRAM = re.compile(r"[\w./-]++(?![^ \n|;])")
_ONE_STRING = re.compile(r"""'[^']*+'|"(?:[^"\\$`]++|\\[^$`"\\\n])*+\"""")
_COMMAND_ENDS = re.compile(r"[\n|;)]|&&|\Z")
_BARE = re.compile(r"""[^ \t\n|&;()<>'"\\$`]+""")
_IN_QUOTES = {'"': re.compile(r'(?:[^"\\$`]++|\\.)++', re.S), "": re.compile(r"(?:[^\\$`]++|\\.?)++", re.S)}
_IN_BRACKETS = re.compile(r"""[^][(){}<>'"\\$`#]+|.""", re.S)
_SINGLE_QUOTES = re.compile(r"""'([^']*+)'|\\\n|\\(.?)|\$'((?:[^'\\]++|\\.)*+)'""", re.S)
_EXPANSION = re.compile(r"\$(?:[({[]|[A-Za-z_]\w*|[\d@*#?$!-]|(?!\\\n))|[<>]\(|`((?:[^`\\]++|\\.)*+)`", re.S | re.A)
_PLAIN_SUBSTITUTION = re.compile(r"\((?:(?!case )[\w./=:+%-]++ *+)++\)")  # Only a `case` would go on past the bracket.
_LINE, _CONTINUED_LINE = re.compile(r".*\n?"), re.compile(r"(?:[^\\\n]++|\\.?)*+\n?", re.S)
_C_ESCAPE = re.compile(r"""\\(?:[0-7]{1,3}|x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|[abfnrtv\\'"])""")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(?:\[.*\])?\+?=", re.S)

Piece = tuple[Literal["bare", "quoted", "expansion", "quoted expansion"], str]


class UnreadableError(Exception):
    """The text is not valid bash, or is past a limit."""


class Redirection(Struct, gc=False):
    descriptor: str
    operator: str
    target: str
    document: str = ""


class Phrase(Struct, gc=False):
    """Words that belong together, as written. One that is no command is a loop's list, a pattern or the like."""

    words: list[str]
    redirections: list[Redirection]
    is_command: bool = True
    assignments: int = 0
    """How many of the words come before the program's name."""
    is_loop: bool = False


class Tokens:
    def __init__(self, text: str) -> None:
        self.outline: list[str] = []
        """Each `w` is the next phrase that is a command."""
        self.phrases: list[Phrase] = []
        self.substitutions: list[str] = []
        """The scripts inside the words that have been read."""
        self._text, self._at = text, 0
        self._documents: list[Redirection] = []
        """Here-documents that begin on the next line."""
        self._tokens = self._nesting = self._read_again = 0

    def script(self, in_brackets: bool = False) -> None:
        opened: list[str] = []
        while self._skip_blanks() < len(self._text):
            self._tokens += 1
            self._require(self._tokens <= _MAX_TOKENS)
            if self._text.startswith("((", self._at) and self._arithmetic("w"):
                continue
            if not (token := self._take(_TOKEN)):
                self._command()
            elif token == ")" and not opened and in_brackets:
                return self._require(not self._documents)
            else:
                if token in ("(", "case"):
                    opened.append(token)
                elif token in (")", "esac"):
                    self._require(bool(opened) and opened.pop() == ("(" if token == ")" else "case"))
                self._keyword(token)
        return self._require(not in_brackets)

    def _keyword(self, token: str) -> None:
        outline = self.outline
        has_ended = bool(outline) and outline[-1] in _ENDS_A_COMMAND
        if has_ended and token in _NEEDS_AN_END:
            outline.append(";")
        if token == "\n":
            self._read_documents()
        elif token in ("for", "select"):
            self._loop_header()
        elif token == "case":
            self._phrase("case x in").words.append(self._word())
            self._skip_lines()
            self._require(bool(self._take(_IN)))
            self._patterns()
        elif token in (";;", ";&", ";;&"):
            outline.append(";;")
            self._patterns()
        elif token == "function":
            self._phrase(FUNCTION).words.append(self._word())
            self._skip_blanks()
            self._take(_NO_PARAMETERS)
        elif token == "[[":
            words = self._phrase("w").words
            words.append(token)
            while self._skip_lines() and not self._take(_TEST_ENDS):
                words.append(self._word(required=False) or self._take(_TEST_OPERATOR) or self._word())
            words.append("]]")
        elif token == "{" and outline[-1:] == ["!"]:  # The grammar has no `! {`. A function hides its exit code too.
            outline[-1:] = [FUNCTION, token]
        elif not token.startswith(("time", "coproc")) and (has_ended or token != "&"):  # PowerShell calls with `&`.
            outline.append(token)

    def _phrase(self, outline: str) -> Phrase:
        if outline:
            self.outline.append(outline)
        self.phrases.append(Phrase([], [], outline == "w"))
        return self.phrases[-1]

    def _command(self) -> None:
        follows_a_group = bool(self.outline) and self.outline[-1] in _ENDS_A_COMMAND
        phrase = self._phrase("" if follows_a_group else "w")
        words, start = phrase.words, self._at
        while True:
            if not (is_first := len(words) == phrase.assignments) or _PROGRAM.match(self._text, self._at):
                words += _EASY_WORD.findall(self._take(_EASY_WORDS))
                is_first = False
                if _COMMAND_ENDS.match(self._text, self._at):
                    break
            if redirection := _REDIRECTION.match(self._text, self._skip_blanks()):
                self._at = redirection.end()
                phrase.redirections.append(Redirection(redirection[1], redirection[2], self._word()))
                if redirection[2] in ("<<", "<<-"):
                    self._documents.append(phrase.redirections[-1])
            elif word := (self._subscript() if is_first else "") or self._word(required=False):
                words.append(word)
                phrase.assignments += is_first and bool(ASSIGNMENT.match(word))
            else:
                break
        self._require(self._at > start and not (follows_a_group and words))
        if len(words) == 1 and self._take(_NO_PARAMETERS):
            self.outline[-1], phrase.is_command = FUNCTION, False

    def _subscript(self) -> str:
        """As in `a[1 << 2]=b`."""
        start = self._at
        if self._take(_SUBSCRIPT):
            self._brackets("[", "]")
            self._pieces()
        return self._text[start : self._at]

    def _loop_header(self) -> None:
        self._skip_blanks()
        if not self._arithmetic("for x ;"):
            phrase = self._phrase("for x ;")
            words, phrase.is_loop = phrase.words, True
            words.append(self._word())
            self._skip_lines()
            if self._take(_IN):
                words += iter(lambda: self._word(required=False), "")
        self._at += self._text.startswith(";", self._skip_blanks())

    def _patterns(self) -> None:
        self._skip_lines()
        if not _ESAC.match(self._text, self._at):
            words = self._phrase("x )").words
            self._at += self._text.startswith("(", self._at)
            words.append(self._word())
            while self._text.startswith("|", self._skip_blanks()):
                self._at += 1
                words.append(self._word())
            self._require(self._text.startswith(")", self._at))
            self._at += 1

    def _arithmetic(self, outline: str) -> bool:
        start = self._at
        if found := self._text.startswith("((", start) and self._double_brackets():
            phrase = self._phrase(outline)
            phrase.words, phrase.assignments = ["$" + self._text[start : self._at]], 1
        return found

    def _double_brackets(self) -> bool:
        start, substitutions = self._at, len(self.substitutions)
        self._at += 2
        self._brackets("(", ")")
        if self._text.startswith(")", self._at):
            self._at += 1
            return True
        self._read_again += self._at - start
        self._require(self._read_again < _MAX_PASSES * len(self._text))
        self._at, self.substitutions[substitutions:] = start, []
        return False

    def _read_documents(self) -> None:
        for each in self._documents:
            delimiter, lines = unquoted(each.target), []
            next_line = _LINE if is_quoted(each.target) else _CONTINUED_LINE
            while self._at < len(self._text):
                start = self._at
                line = self._take(next_line)
                line = line.replace("\\\n", "") if "\n" in line[:-1] else line
                line = line.lstrip("\t") if each.operator == "<<-" else line
                if line.startswith(delimiter):
                    if line.removesuffix("\n") == delimiter:
                        break
                    if self._nesting and ")" in line:  # Bash lets `$(cat <<E` end with `E)`.
                        self._at = self._text.find(delimiter, start, self._at) + len(delimiter)
                        self._require(self._at >= start)
                        break
                lines.append(line)
            each.document = "".join(lines)
        self._documents = []

    def _word(self, required: bool = True) -> str:
        start = self._skip_blanks()
        self._pieces()
        self._require(self._at > start or not required)
        return self._text[start : self._at]

    def word(self) -> list[Piece]:
        """Reads a text that is one word, which may hold blanks and operators as `a[1 + 2]=b` does."""
        pieces = self._pieces()
        while self._at < len(self._text):
            self._at += 1
            pieces += [("bare", self._text[self._at - 1]), *self._pieces()]
        return pieces

    def _pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        while True:
            start = self._at
            if bare := self._take(_BARE):
                pieces.append(("bare", bare))
            elif not self._text.startswith(("'", '"', "\\", "$", "`", "(", "<(", ">("), start):
                return pieces
            elif quotes := _SINGLE_QUOTES.match(self._text, start):
                self._at = quotes.end()
                if quotes.lastindex:
                    text = quotes[quotes.lastindex]
                    pieces.append(("quoted", decoded(text).partition("\0")[0] if quotes.lastindex == 3 else text))
            elif self._text.startswith(('"', '$"'), start):
                self._at = self._text.index('"', start) + 1
                pieces += self.quoted('"')
            elif self._text[start] != "(":
                text = self._expansion()
                pieces.append(("bare" if text == "$" else "expansion", text))
            elif pieces and self._text[start - 1] in "=?*+@!":  # An array, or a pattern such as `@(a|b)`.
                self._at += 1
                self._brackets("(", ")", has_comments=self._text[start - 1] == "=")
                pieces.append(("expansion", self._text[start : self._at]))
            else:
                return pieces

    def quoted(self, closer: str = "") -> list[Piece]:
        """Reads to the closing quote. Without one, the text is a here-document."""
        pieces: list[Piece] = [("quoted", "")]
        while self._text[self._at : self._at + 1] != closer:
            if text := self._take(_IN_QUOTES[closer]):
                pieces.append(("quoted", _unescaped(text, closer)))
            else:
                text = self._expansion(closer)
                pieces.append(("quoted" if text == "$" else "quoted expansion", text))
        self._at += 1
        return pieces

    def _expansion(self, quote: str = "") -> str:
        start = self._at
        opener = self._take(_EXPANSION)
        self._require(bool(opener))
        if opener[0] == "`":
            self.substitutions.append(_unescaped(opener[1:-1], quote))
        elif opener in ("${", "$["):
            self._require(not self._text.startswith((" ", "\t", "\n", "|"), self._at))  # `${ a; }` runs `a`.
            self._brackets(*(("", "}") if opener == "${" else ("[", "]")))
        elif opener[-1] == "(":
            self._at -= 1
            if not (self._text.startswith("$((", start) and self._double_brackets()):
                self._substitution()
        return self._text[start : self._at]

    def _substitution(self) -> None:
        if plain := self._take(_PLAIN_SUBSTITUTION):
            self.substitutions.append(plain[1:-1])
            return
        outer = self.outline, self.phrases, self.substitutions, self._documents
        self.outline, self.phrases, self.substitutions, self._documents = [], [], [], []
        start = self._at = self._at + 1
        try:
            self._nest(1)
            self.script(in_brackets=True)
            self._nest(-1)
        finally:
            self.outline, self.phrases, self.substitutions, self._documents = outer
        self.substitutions.append(self._text[start : self._at - 1])

    def _brackets(self, opener: str, closer: str, has_comments: bool = False) -> None:
        self._nest(1)
        depth = 1
        while depth:
            if has_comments and self._text[self._at - 1] in " \t\n(":
                self._skip_blanks()
            if quotes := self._take(_SINGLE_QUOTES):
                if not has_comments and ("$(" in quotes or "`" in quotes[2:]):  # It runs in `"${a:-'$(b)'}"`.
                    self.substitutions.append(f'_="{quotes}"')
            elif self._text.startswith('"', self._at):
                self._at += 1
                self.quoted('"')
            elif self._text.startswith(("$", "`", "<(", ">(", "'"), self._at):
                self._expansion()
            else:
                self._require(self._at < len(self._text))
                text = self._take(_IN_BRACKETS)
                depth += (text == opener) - (text == closer)
        self._nest(-1)

    def _nest(self, step: int) -> None:
        self._nesting += step
        self._require(self._nesting <= _MAX_NESTING)

    def _skip_lines(self) -> int:
        while self._text.startswith("\n", self._skip_blanks()):
            self._at += 1
            self._read_documents()
        return self._at

    def _skip_blanks(self) -> int:
        if self._text.startswith((" ", "\t", "\\", "#"), self._at):
            self._take(_BLANK)
        return self._at

    def _take(self, pattern: re.Pattern[str]) -> str:
        if not (found := pattern.match(self._text, self._at)):
            return ""
        self._at = found.end()
        return found[0]

    def _require(self, condition: bool) -> None:
        if not condition:
            raise UnreadableError


def is_quoted(word: str) -> bool:
    return "'" in word or '"' in word or "\\" in word.replace("\\\n", "")


def unquoted(word: str) -> str:
    """Expansions stay as they are written."""
    if found := _ONE_STRING.fullmatch(word):
        return found[0][1:-1]
    if "\\" in word or is_quoted(word):
        with suppress(UnreadableError):
            return "".join([text for _, text in Tokens(word).word()])
    return word


def decoded(text: str) -> str:
    """With the escapes of `$'...'` and `printf` replaced."""
    return _C_ESCAPE.sub(lambda escape: _character(escape[0]), text)


def _character(escape: str) -> str:
    if escape[1] not in "xuU01234567":
        return codecs.decode(escape, "unicode_escape")
    code = int(escape[2:], 16) if escape[1] in "xuU" else int(escape[1:], 8) % 256
    return chr(code) if code < 0xD800 or 0xE000 <= code <= 0x10FFFF else "\ufffd"


def _unescaped(text: str, quote: str) -> str:
    return re.sub(rf"\\(?:\n|([$`\\{quote}]))", r"\1", text) if "\\" in text else text
