"""Finds passwords on command lines. `-p` gives one to `mysql` and none to `mkdir`, so options go by program."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

_BETWEEN_ARGUMENTS = "\x1f"
"""Joins a command that came as a list. Patterns take it for a space, and an argument can hold spaces of its own."""

_GAP = r"""(?:(?:[ \t\x1f]|\\\n)++|\\?["'], ?\\?["'])"""  # The second is between the members of a list in JSON.
_GLUED_OR_NOT = rf"(?:{_GAP}|=)?"
_APART = rf"(?:{_GAP}|=)"
_QUOTED = r"""\\{1,7}"[^"\n]*"|"(?:\\.|[^"\\\n])*"|\$?'[^'\n]*'"""
_WORD = rf"""(?<=\x1f)[^\x1f]+|(?:[\w.@-]*[:%])?(?:{_QUOTED})|["']?(?:\\[^"\n]|[^\s"'`;|&\\])+"""
_VALUE = rf"(?P<value>{_WORD})"
_REST_OF_COMMAND = r"""(?:["'],)?(?:"[^"\n]*"|'[^'\n]*'|\\[\s\S]|(?<=\x1f)[^\x1f;|&][^\x1f]*|[^;|&\n])*+"""
_NO_PASSWORD = re.compile(
    r"""(?:[\w.@${}-]*[:%])?\\?["']?(?:\$\{?[A-Za-z_]\w*\}?|\$\(.*|\[redacted\])\\?["']?|--?[a-z-]*|["']{2}|[<>].*"""
    r"|[\d.:]+:\d+"  # A container's ports.
)
_HAS_USER = r"(?=[^\s:%]{0,100}[:%])"
_NO_FLAG_OR_PATH = r"""(?!(?:(?i:true|false)|\d{1,3}|[~.]{0,2}/[a-z0-9_./-]{0,200})(?![^\s"',;&]))"""

_OPTIONS = {
    # These names are folders too, so `find`'s own options are left out.
    r"mysql\w*|mariadb[\w-]*|mycli|7z[arz]?|rar|unrar": r"""-p(?!["'],|(?:rint[0f]?|rune|ath|erm)\b)""",
    r"sshpass": rf"(?<=sshpass.)-p{_GLUED_OR_NOT}|(?<=sshpass.{{4}})-p{_GAP}|(?<=-v )-p{_GLUED_OR_NOT}",
    r"curl": rf"(?:-[A-Za-z]{{0,6}}?[uU]{_GLUED_OR_NOT}|--(?:proxy-)?user{_APART}){_HAS_USER}|--oauth2-bearer{_GAP}",
    r"https?|xh": rf"(?:-a|--auth){_APART}",
    r"(?:redis|valkey|keydb)-(?:cli|benchmark)": rf"-a{_GAP}|(?i:auth){_GAP}(?:\w+ (?=\w))?",
    r"(?:docker|podman|buildah|nerdctl|skopeo|oras|crane|registry|az|oc|cf|argocd)"
    r"""(?=[^|;&\n]{0,200}?[\s"']login(?![\w./:-]))|az(?=\W{1,4}(?:sql|postgres)\b)"""
    r"|mongo(?:sh|dump|restore|export|import|stat|top|files)?|cqlsh|cypher-shell|twine"
    r"|useradd|usermod|ncftp\w*|rdesktop": f"-p{_GLUED_OR_NOT}",
    r"sqlcmd|bcp|isql|osql|tsql|mosquitto_\w+|ipmitool|zip|unzip": f"-P{_GLUED_OR_NOT}",
    r"ldap(?:search|add|modify|delete|whoami|passwd|compare)": f"-w{_GLUED_OR_NOT}",
    r"ldappasswd": f"-[as]{_GAP}",
    r"smbclient|rpcclient|smbcacls": rf"(?:-U{_GLUED_OR_NOT}|--user{_APART}){_HAS_USER}",
    r"lftp": rf"-u{_GAP}(?=[^\s,]{{1,100}},)",
    r"ssh-keygen": f"-[NP]{_GAP}",
    r"openssl": rf"-[kK]{_GAP}|pass:",
    r"keytool|jarsigner": rf"-(?:src|dest)?(?:store|key)pass{_GAP}",
    r"security(?= [a-z-]+-(?:password|keychain))": f"-[wp]{_GAP}",
    r"ConvertTo-SecureString": rf"(?:(?<=SecureString\s)|(?<=SecureString., .))(?!-)|-String{_GAP}",
    r"xfreerdp\d?": "/p:",
    r"plink|pscp|psftp": f"-pw{_GAP}",
    r"sqlplus|sqlldr|expdp|impdp|rman": r"""(?:userid=)?\w{1,40}/(?=[^\s/]{1,100}(?:@|["']?(?:\s|$)))""",
    r"htpasswd": rf"-\w{{0,5}}b\w{{0,5}}(?:{_GAP}\S{{1,200}}){{1,4}}{_GAP}(?![<>]|\d>)",
    r"mysqladmin": f"password{_GAP}",
    r"rabbitmqctl": rf"(?:add_user|change_password){_GAP}\S{{1,100}}{_GAP}",
    r"vault": rf"login{_GAP}(?![\w-]+=)",
    r"aws|npm|yarn|pnpm|git|gh": rf"(?:set|config){_GAP}\S{{0,100}}(?:secret_access_key|[tT]oken|password){_GAP}",
}
# These mean the same wherever they stand.
_ANYWHERE = re.compile(
    rf"(?P<option>(?<![\w-])(?:--(?:[a-z]+-){{0,3}}(?<!no-)(?<!ask-)(?:password|passwd|passphrase){_APART}"
    rf"|--(?:pass|pwd|requirepass|masterauth|creds|(?:src|dest)-creds){_APART}|-[Pp]assword{_GAP}(?=\S*[\d\"'])"
    rf"|--(?:[a-z]+-){{1,3}}(?<!no-)(?<!with-)(?<!page-)(?<!next-)token{_GAP}|(?:SSHPASS|REDISCLI_AUTH)="
    r"|(?i:identified (?:with \w+ )?by|(?:with|encrypted|login) password|(?:user|role) \S{1,64} password) (?=\\?['\"]))"
    rf"""|(?<![^_,&?=\s"'])(?i:pass|pw)={_NO_FLAG_OR_PATH}|(?<=[;_])(?i:pwd)=(?!/){_NO_FLAG_OR_PATH}){_VALUE}"""
)
_READS_A_PASSWORD = r"(?:sudo (?:-\w+ )?-\w?S|(?:sudo )?(?:chpasswd|passwd|kinit)\b)"
_FROM_INPUT = r"--(?:password-stdin|with-token)"
_HERE_STRING = re.compile(rf"(?P<option>(?:{_READS_A_PASSWORD}|{_FROM_INPUT})[^|;&\n<]{{0,200}}<<< ?){_VALUE}")
_PIPED = re.compile(
    rf"(?P<option>\b(?:echo(?: -[ne])?|printf(?: \S*%s\S*)?) ){_VALUE}"
    rf"(?= ?\| ?(?:{_READS_A_PASSWORD}|[^|;&\n]{{1,200}}{_FROM_INPUT}))"
)
_ONE_WORD = re.compile(r"[\w./-]*")  # As most arguments are. No option has a value in it.
_MAY_BE_ANYWHERE = re.compile(r"pass|pw|auth|creds|identified|-token")


class _Program(NamedTuple):
    command: re.Pattern[str]
    option: re.Pattern[str]


def _named(names: str) -> str:
    return rf"(?<![\w.-])(?<!--name.)(?<!mkdir.)(?<!-pl.)(?:{names})(?:\.exe)?(?=[\s\"'])"


_ANY_PROGRAM = re.compile(rf"\W(?:{'|'.join(_OPTIONS)})(?=[.\s\"'])")  # `re` skips quickly to an opening class.


@cache
def _programs() -> list[_Program]:
    """Compiled on first use, to keep the start quick."""
    return [
        _Program(
            re.compile(_named(names) + _REST_OF_COMMAND),
            re.compile(rf"""(?<=[\s"'])(?P<option>{option}){_VALUE}"""),
        )
        for names, option in _OPTIONS.items()
    ]


def without_passwords(text: str, mask: str) -> str:
    def blank(found: re.Match[str]) -> str:
        return found[0] if _NO_PASSWORD.fullmatch(found["value"]) else found["option"] + mask

    if _ONE_WORD.fullmatch(text):
        return text
    if starts := [found.start() for found in _ANY_PROGRAM.finditer(f" {text}")]:
        for program in [each for each in _programs() if any(each.command.match(text, start) for start in starts)]:
            text = program.command.sub(_within(program.option, blank), text)
    if _MAY_BE_ANYWHERE.search(text.lower()):
        text = _ANYWHERE.sub(blank, text)
    if "<<<" in text:
        text = _HERE_STRING.sub(blank, text)
    return _PIPED.sub(blank, text) if "|" in text else text


def words_without_passwords(words: Sequence[str], mask: str) -> list[str]:
    cleared = without_passwords(line := _BETWEEN_ARGUMENTS.join(words), mask)
    return list(words) if cleared == line else cleared.split(_BETWEEN_ARGUMENTS)


def _within(option: re.Pattern[str], blank: Callable[[re.Match[str]], str]) -> Callable[[re.Match[str]], str]:
    return lambda command: option.sub(blank, command[0])
