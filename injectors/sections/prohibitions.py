"""What the user has forbidden: finds those sentences, drops them once lifted, and sees their subject come up."""

# ruff: noqa: RUF001

import re
from functools import lru_cache

from msgspec import Struct

from injectors.results import Result
from injectors.text import answer_in, excerpt

RULE_CHARS = 240
STEPS_BACK = 5
_MAX_RULES = 12
_MESSAGE_CHARS = 20_000
_RESULT_CHARS = 2000
_QUIET_STEPS = 15  # Work on files comes back to one subject step after step.

_PASTED = re.compile(
    r"```(?s:.*?)(?:```|\Z)|^(?: {4}|\t)(?![ \t]*[-*] ).*|^ {0,3}(?:[>#$|\[{+]|//|/\*|\d+[-:/]\d|\S{1,200}:\d+:"
    r"|(?:npm )?(?i:warn(?:ing)?|err(?:or)?|hint|fatal|remote)[:!]|(?:npm )?(?:WARN|ERROR|INFO|DEBUG)).*",
    re.M,
)
_WRAPPED = re.compile(r"\n(?<=[^\n]{59}[\w,]\n) *(?=[a-z])")
_SENTENCE = re.compile(r"(?:[^\n.!?。！？]++|[.!?](?! )|(?<=e\.g|i\.e)\.)++[.!?。！？]?")
_ASKS = r"(?:please|(?:can|could|would) you|let['’]?s)\b"
_ORDERS = "fix|add|make|refactor|implement|write|update|port|move|migrate|rename|remove|commit|run|use|keep|respect"
_FORBIDS = re.compile(
    r"(?:^|[,;—] ?| - |^(?:important|note|rules?|remember): )(?:(?:and|but|also|just|so|please|por favor|bitte),? )*"
    r"(?:(?:do not|don['’]?t|never|avoid|you (?:must|should|may) ?(?:not|never|n['’]t)|you(?: are|['’]re) not allowed"
    r"|i (?:do not|don['’]?t) want you to|(?:make sure|be careful) (?:not to|you don['’]?t)|under no circumstances"
    r"|^no(?= new | changes to )|nunca|no(?= (?:toques|modifiques|cambies|hagas|uses|borres|edites|subas))|niemals"
    r"|não(?= (?:altere|mexa|modifique|faça|use|apague|edite))|ne(?= \w+(?<!ai)(?:e|ez|ais) (?:pas|jamais))"
    r"|(?:никогда )?не(?= \w+(?:й|йте|ите|ши|ди)\b))\b(?!-)|(?:ändere|lösche|benutze|pushe)(?= .*\b(?:nie|nicht|kein)))"
    rf"|^(?:{_ASKS}|(?:{_ORDERS}) ).*?\b(?:(?:and|but) (?:do not|don['’]?t|never)|without(?= \w+ing\b))\b"
    r"|(?:^|[，；,]|请|千万|绝对|永远|但是?)(?:不要|不准|不许|禁止|切勿|请勿|别(?![的人名处]))(?!担心|忘|客气|紧)"
    r"|ないで(?:ください|ね|[。！]|$)|지 ?마(?:세요|라|십시오|\b)|\bमत\b",
    re.I,
)
# `_FORBIDS` is slow, so it sees only the sentences in which this finds a part of a cue, in lower case.
_MAY_FORBID = re.compile(r"n(?:ot?\b|'t|(?<=don)t|(?<!\wn)e |ever|ie|icht|unca)|avoid|without|kein|[^\x00-\x7f]")
_REMARK = re.compile(
    r"(?<=[tr]) (?:really |even )?(?:know|think|mind|worry|care|forget|hesitate|bother|understand|see|remember"
    r"|recall|get|have|need|like|want|seem|work|been|had|heard|saw|seen|\w+[^e]ed|\w+[^su]s)\b",
    re.I,
)
_FOR_NOW = re.compile(r"\b(?:yet|now|until|today|this (?:time|task|change|pr))\b|先|暂时|まだ|пока", re.I)
_RETRACTS = re.compile(r"\b(?:forget|ignore|disregard|scratch|lift(?:ed)?|no longer|never ?mind|take back)\b", re.I)
_A_RULE = re.compile(r"\b(?:rules?|restrictions?|constraints?|i said|scratch that)\b", re.I)
_CHANGE = re.compile(r"\b(?:touch|modif|chang|edit|alter|updat|rewrit)\w*|修改|改动|更改", re.I)
_WORD = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W_\u3040-\u9fff]{2,})")
_ENDING = re.compile(r"(?<=...)(?:(?<=(.))\1?(?:ing|ed)|es|e|s)$")
_NAME = re.compile(r"(?<= )[A-Z][a-z]\w+")
_FILLER = frozenset(
    "the an any all this that these those it its them they there to of in on at by for from with into and or but if is "
    "are be as so do don not never ever no you your user we our my me can could may please let now yet too also just "
    "ok okay yes go ahead fine feel free use make try unless until anything again actually without redacted".split()
)


@lru_cache(maxsize=16)
def _stems(text: str) -> tuple[str, ...]:
    """In order. Chinese and Japanese have no spaces, so each pair of characters stands for a word."""
    words = dict.fromkeys(pair or word for pair, word in _WORD.findall(_CHANGE.sub(" edit ", text).lower()))
    return tuple(_ENDING.sub("", word) for word in words if word not in _FILLER)


class Prohibition(Struct, omit_defaults=True):
    text: str
    step: int
    subject: dict[str, int]
    """The stems of what is forbidden, the verb first, each with the number of results that have held it."""
    names: list[str] = []
    """Those that are proper names. Where there are some, the rule is about them alone."""
    outlasts_request: bool = True
    touched_at: int = 0
    """The step at which its subject last came up."""
    yes_at: int = 0
    """The step of the user's last bare yes, which may have answered "shall I push?"."""

    def stands_after(self, result: Result, step: int) -> bool:
        """Notes whether its subject has come up. It falls if the model has done the thing on the user's yes."""
        call = result.call
        if not (call.path or call.script or call.job):
            self._note_data(result, step)
            return True
        has_a_yes = self.yes_at and step - self.yes_at <= 2
        is_due = step - self.touched_at > _QUIET_STEPS if self.touched_at else step - self.step > STEPS_BACK
        if not (has_a_yes or is_due):
            return True
        named = f"{call.path} {call.script}".lower()
        if "commit" not in named and not any(stem in named for stem in self.subject):
            return True
        words = () if call.is_safe_to_repeat else (word for each in call.commands for word in each.words[:4])
        work = " ".join([*call.path.split("/")[-3:], *(word for word in words if " " not in word)])[:_RESULT_CHARS]
        if has_a_yes and call.effect != "looks" and self._is_about(work):
            return False
        # A commit is the last moment before a push.
        if is_due and self._is_about(work.replace("git commit", "git commit push")):
            self.touched_at = step
        return True

    def _is_about(self, work: str) -> bool:
        return len((self.subject.keys() & _stems(work)) - {"edit"}) >= min(3, max(1, (len(self.subject) + 2) // 3))

    def _note_data(self, result: Result, step: int) -> None:
        found = set(self.names or self.subject).intersection(_stems(result.text[:_RESULT_CHARS]))
        found.difference_update(_stems(" ".join(result.call.tool.words)), ["edit"])
        for word in found:
            self.subject[word] += 1
        # A word that most results hold tells nothing.
        is_rare = any(self.subject[word] <= 1 + (step - self.step) // 3 for word in found)
        if is_rare and (self.names or 2 * len(found) >= len(self.subject)):
            self.touched_at = step


def after_words(rules: list[Prohibition], text: str, step: int) -> list[Prohibition]:
    """The rules that stand once the user has said this."""
    if len(text) > _MESSAGE_CHARS:
        text = text[: _MESSAGE_CHARS // 2].rpartition("\n")[0] + "\n#" + text[-_MESSAGE_CHARS // 2 :]
    for line in _SENTENCE.findall(_WRAPPED.sub(" ", _PASTED.sub("", text))):
        sentence = line.replace("**", "").lstrip("-*•0123456789.) \t").strip()
        is_question = sentence.endswith(("?", "？")) and not re.match(_ASKS, sentence, re.I)
        if is_question or not 0 < len(sentence) <= RULE_CHARS:
            continue
        if rule := _prohibition_in(sentence, step):
            rules = [*(each for each in rules if each.subject.keys() != rule.subject.keys()), rule][-_MAX_RULES:]
        elif rules and rules[0].step < step:
            retracts = bool(_RETRACTS.search(sentence))
            rules = [each for each in rules if each.step == step or not _lifts(sentence, each, retracts)]
    is_a_yes = rules and answer_in(text)
    for rule in rules:
        if is_a_yes:
            rule.yes_at = step
        elif rule.step < step and set(rule.names).intersection(_stems(text[:_RESULT_CHARS])):
            rule.touched_at = step
    return rules


def _prohibition_in(sentence: str, step: int) -> Prohibition | None:
    if not _MAY_FORBID.search(sentence.lower()):
        return None
    cue = next((each for each in _FORBIDS.finditer(sentence) if not _REMARK.match(sentence, each.end())), None)
    if not cue or sentence.endswith((":", "{")) or sentence.count('"', 0, cue.end()) % 2:
        return None
    text = excerpt(sentence, RULE_CHARS)
    # In Japanese and Korean the negation comes last.
    clause = re.split(r";|；| — ", text.partition(cue[0])[2])[0].rstrip(".。!") or text
    if re.match(r" \w+(?: or \w+)? (?:it|that|this|them|those)(?:$|,| yet| now| unless| until)", clause):
        return None  # What "it" was is lost once the sentence stands alone.
    subject, names = _stems(clause), _stems(" ".join(_NAME.findall(clause)))
    outlasts_request = not (_FOR_NOW.search(text) or cue[0].lower().endswith("without"))
    return Prohibition(text, step, dict.fromkeys(subject, 0), list(names), outlasts_request)


def _lifts(sentence: str, rule: Prohibition, retracts: bool) -> bool:
    """It takes the rule back, or allows or orders what the rule forbids. In doubt the rule goes."""
    words, verb = set(_stems(sentence)), next(iter(rule.subject), "")
    if verb == "edit" and words.intersection(_stems("add write remove delete")):
        words.add(verb)
    shared = words.intersection(rule.subject)
    if retracts and (shared or _A_RULE.search(sentence)):
        return bool(shared) or len(words) <= 4
    if not shared or (rule.names and shared.isdisjoint(rule.names)):
        return False
    return shared == words or (verb in shared and len(shared) >= min(2, len(rule.subject)))
