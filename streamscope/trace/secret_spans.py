"""Finds the secrets in a text. The words of a command are joined by WORD_BREAK, which none can hold.

Texts come from any file, so every search is linear: a repeat is bounded, or stops where the next can begin.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]
WORD_BREAK = "\0"

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 80
_PASSWORD = re.compile(r"(?<![a-z])pw\b|(pass(word|wd|phrase|code)|secret)s?\b")
_CREDENTIAL = re.compile(
    r"(api|access|auth|private|stream|licen[cs]e|(en|de)cryption|signing|master|account|subscription|app"
    r"|client|session|refresh|secret) ?(key|token)s?\b|^key$"
    r"|(token|pwd|credentials?|authorization|cookies?|playpath|streamid)$"
    r"|(pass|pw)$|\b(auth|creds|sig|signature|jwt|bearer|pat|sessionid|hdnts|hdnea|loginpas|auth sign)$"
    r"|^key (wandb|hf|openai|api)$|^srtp (in|out) params$"
)
_PERHAPS_CREDENTIAL = re.compile(r"\btoken\b|keys?$")
# Outside a flag or a URL's query, these mostly mean something else, as in "pass: backward" or "Key=I32".
_EVERYDAY_NAME = re.compile(r"[Pp]ass|[Kk]ey|[Aa]uth|[Ss]ig(nature)?|[Pp]at")
_ORDINARY_NAME = re.compile(
    r"\b(no|use|skip|per|first|last|next|max|min|num|eos|bos|pad|unk|sep|cls|mask|stop|start|end|one|two"
    r"|single|multi|second|forward|backward|render) (token|pass|auth|password|cookies?)$"
    r"|\b(by|com|sur|tres|over|under|low|high|band|all|sub|pre|post|one|two|multi|render|depth|shadow)pass$"
    r"|\b(sort|cache|group|partition|public|hot) ?keys?$"
    r"| (file|path|dir|name|ids?|type|len|length|size|count|stdin|env|sock|url|ms|ns|us|time|latency)$"
)

_END = r"""(?=[\s\0,;&|"'\\)\]}]|$)"""
_NEVER_SECRET = (
    r"(?i:true|false|null|none)|\*\*\*\d{0,9}|--[a-z][\w-]{0,40}(=[^\s\0]{0,200})?|-[a-z]|[{\[]"
    r"|\$\{?[A-Z_]{1,60}\}?|\d{1,20}\.\d{1,20}([eE][-+]?\d{1,3})?(?:[nuµm]?s)?"
    r"|\d{1,20} ?(?:[nuµm]?s|sec\w{0,4})"
)
_NUMBER_OR_PATH = (
    r"-?\d{1,7}(:\d{1,5}|/[\w:/.]{1,200})?|(~|\.{1,2})/[\w./-]{0,200}"
    r"|/[a-z][a-z\d_.-]{0,30}(/[\w./-]{0,200})?"
)
_FILE = r"[\w./-]{1,200}\.(pem|key|json|txt|crt)"
_PLAIN = r"(?:[a-z_.]{1,24}(\d{1,2}(_t)?)?|\w{1,4}|\d{1,12})(/[\w:/.]{1,200})?"
# The surer a name is to hold a secret, the fewer of its values stay readable.
_BESIDE_PASSWORD = re.compile(rf"(?:{_NEVER_SECRET}){_END}")
_BESIDE_CREDENTIAL = re.compile(rf"(?:{_NEVER_SECRET}|{_NUMBER_OR_PATH}|{_FILE}){_END}")
# In a flag, a variable or a query, a longer number is a PIN. Elsewhere it is a size, as in BM_a/token:4096.
_BESIDE_SETTING = re.compile(rf"(?!\d{{4,}}+{_END}){_BESIDE_CREDENTIAL.pattern}")
_BESIDE_DOUBTFUL = re.compile(rf"(?:{_NEVER_SECRET}|{_NUMBER_OR_PATH}|{_FILE}|{_PLAIN}){_END}")

_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)(?:(?P<closed>\\?["'])?\]?[ \t]{0,9}(?P<sign>=>?(?!=)|:(?!:|//))"""
    r"""|(?P<gap>\\?["'],[ \t\n]{0,40}|[ \t]++(?:\\\n[ \t]*+)?|\0))"""
)
_BLANKS = re.compile(r"[ \t]*")
_OPENING = re.compile(r"""(?:\\{0,3}["']){1,5}""")
_QUOTED = {quote: re.compile(rf"(?:[^{quote}\\\n\0]|\\[^\n\0])*+") for quote in "\"'"}
_QUOTED_TWICE = re.compile(r"""(?:[^\\\n\0]|\\(?!\\{0,2}["']))*+""")
# A separator ends a value where the next cell, parameter or command follows it.
_BARE = re.compile(
    r"""(?:[^\s\0"'\\,;&|]|\\[^"'n\n\0]|["'](?=\w)"""
    r"""|[,;&|](?![\s&|"']|$|[\w.-]{1,40}=|[\d.]{1,30}[a-zµ]{0,2}\b))*+"""
)
_HEADER_NAME = re.compile(r"(?i)(authorization|cookie)$")
_HEADER = re.compile(r"""(?:[^\r\n\0"'\\=]|=(?:"[\w.:/+=-]++")?)*+""")
_WORD = re.compile(r"[^\0]*")
_SCRIPT_FLAG = re.compile(r"\0-[a-z]{0,3}c\0$")

_URL_END = r"""\s\0"'\\|<>"""
_STREAM_KEY = re.compile(
    rf"(?i:rtmp[a-z]{{0,2}}|rtsps?|srt)://[^{_URL_END}/?]*+/(?:[a-z][a-z_-]{{0,14}}\d?/|(?!(?:live|app)(?![\w/-])))"
    rf"((?:[^{_URL_END},;]|[,;](?![\s\d]))*+)"
)
_USER = re.compile(
    rf"[a-z][a-z_.-]{{0,14}}\d{{0,2}}:|(?:[a-z][a-z_.-]{{0,14}}\d{{0,2}}@(?![^{_URL_END}/]*@))|:"
)
_USER_INFO = re.compile(
    r"""://([^\s\0/"?]++(?<=@)|[^\s\0/"?]*@|[^\s\0/:@"]{0,64}+:(?!\d{1,5}[/?])[^\s\0@"]{0,128}+@)"""
)
# Programs that take a password after a flag of one letter
_PASSWORD_FLAGS = {
    "p": r"sshpass|(?:docker|podman|az|oc|registry)[ \0]login|mysql(?:dump|admin)?|mariadb"
    r"|mongo(?:sh|dump|restore)?|7z|(?:un)?rar",
    "a": r"(?:redis|valkey|keydb)-(?:cli|benchmark)",
    "P": r"mosquitto_[ps]ub|sqlcmd|ipmitool|(?:un)?zip",
    "w": r"ldap(?:search|add|modify)",
}
_ARGUMENT = r"""["']?([^\s\0"'\\-][^\s\0"'\\]*+)"""
# In each of these, the first group is the secret.
_SHAPES = tuple(
    map(
        re.compile,
        (
            r"(?<![\w-])((?:hf_|gh[pousr]_|npm_|gsk_)[A-Za-z\d]{16,}+|(?:AKIA|ASIA)[A-Z\d]{16}\b"
            r"|(?:github_pat_|wandb_v1_|glpat-|xox[a-z]-|nvapi-|AIza|pypi-Ag|dckr_pat_|[sr]k_(?:live|test)_|ya29\.)[\w-]{10,}+"
            r"|sk-(?=[\w-]{0,40}[A-Z\d])[\w-]{20,}+|live_\d{4,12}_[A-Za-z\d]{12,}+"
            r"|eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*+)",
            r"[Bb]earer ([\w.~+/=-]{8,}+)",
            r"PRIVATE KEY-----((?:[A-Za-z\d+/=\s]|\\n){16,}+)",
            r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]++)",
            # curl's -u USER:PASSWORD, but not docker's -u UID:GID
            r"""(?<![\w-])(?:-[a-zA-Z]{0,3}[uU]|--(?:proxy-)?user)[ =\0]?\\?["']?(?!\d{1,9}:\d)"""
            r"""[\w.@-]{0,64}+(?<!\.py):(?!//)((?:[^\s\0"'\\]|["'](?=\w))++)""",
            r"""(?<![\w:/.-])\w{1,64}+:([^\s\0@/:"']{1,128}+)@(?!sha256)[A-Za-z]""",
            *(
                rf"\b(?:{programs})(?=[ \0])[^\n;&|]{{0,120}}?[ \0]-{letter}[ \0]?{_ARGUMENT}"
                for letter, programs in _PASSWORD_FLAGS.items()
            ),
            # Commands that take the secret itself as an argument
            r"(?:(?:wandb|vault|swanlab|yolo)[ \0]login|ngrok[ \0](?:config[ \0]add-)?authtoken"
            r"|[ \0]set[ \0][\w./:-]{0,80}(?i:password|secret|token|(?:api|access)[_-]?key))"
            rf"(?:[ \0]--(?:host[ \0=][^\s\0]{{1,200}}+|[a-z-]{{1,20}}+)){{0,4}}+"
            rf"[ \0](?![&|;<>$]){_ARGUMENT}",
            # A setting whose name and value are two words, as yacs and papermill take them
            *(
                rf"{gap}(?:-p{gap}|\w{{1,40}}+\.)[\w.]{{0,60}}"
                rf"(?i:password|secret|api_?key|(?:hf|access|auth)_?token){gap}"
                rf"(?!(?i:true|false|none|null)\b|[\w./-]{{1,200}}\.(?:ya?ml|json|toml|py)\b){value}"
                for gap, value in ((r"\0", r"([^\0-][^\0]*+)"), (" ", rf"(?![=:$]){_ARGUMENT}"))
            ),
            r"""(?:setdefault|putenv)\(\\?["']\w{0,60}(?:KEY|TOKEN|SECRET|PASSWORD)\\?["'], ?\\?["']"""
            r"""([^"'\\\0\n]++)""",
            # A server may take several keys after one flag.
            *(
                rf"--api-keys?(?:[ \0]\w[\w-]{{0,200}}+){{{before}}}[ \0]"
                r"((?=[\w-]{0,40}?[A-Za-z\d]{16})\w[\w-]{11,}+)(?![/.])"
                for before in range(1, 5)
            ),
            r"""\b(?:echo|printf) (?:-n |["']?%s["']? )?["']?([^\s\0"'$|][^\s\0"'|]{0,400}+)["']? ?\|"""
            r"[^\n;&|]{0,120}?--(?:password-stdin|with-token)",
            # curl's cookies, and the password of its certificate
            r"""\bcurl(?=[ \0])[^\n;&|]{0,200}?[ \0]-b[ \0]?["'\\]{0,9}+"""
            r"""[\w.-]{1,80}+=((?:[^\s\0"']|(?<=;) )++)""",
            rf"[ \0](?:-E|--cert)[ \0=][\w./~-]{{1,200}}\.(?:pem|p12|pfx|crt):{_ARGUMENT}",
            r"api\.telegram\.org/bot\d{1,20}:([\w-]++)",
            # SRT's stream id is a list, in which any item may be the key.
            r"""[?&]streamid=((?:#|%23)(?:!|%21)[^\s\0&"'\\]++)""",
            # The stream key of an HLS or DASH upload
            rf"(?:upload|ingest)\w{{0,20}}+\?(?:[^{_URL_END}?]{{0,200}}?&)?cid=([^{_URL_END}&,;]++)",
            # How ffmpeg logs a stream key apart from its URL
            r"Sending (?:publish|play) command for '([^'\n\0]++)",
            r"Proto = rtmp\w{0,2}, path = ([^\n\0]++)",
        ),
    )
)


def secret_spans(text: str) -> Iterator[Span]:
    """In no order. They may overlap, or be empty."""
    yield from _named_values(text)
    for shape in _SHAPES:
        if shape.search(text):  # several times quicker than starting a loop that finds nothing
            yield from (found.span(1) for found in shape.finditer(text))
    if "://" in text:
        yield from (_without_closers(text, *found.span(1)) for found in _STREAM_KEY.finditer(text))
        for found in _USER_INFO.finditer(text):
            user = _USER.match(text, found.start(1))
            yield min(user.end() if user else found.start(1), found.end() - 1), found.end() - 1


def is_secret(name: str, value: str) -> bool:
    readable = _readable_values(name[-_LONGEST_NAME:])
    return readable is not None and not readable.fullmatch(value)


def _words(name: str) -> str:
    return " ".join(_NAME_PART.findall(name[-_LONGEST_NAME:])).lower()


@lru_cache(maxsize=4096)
def _readable_values(name: str) -> re.Pattern[str] | None:
    """None if all are. The spellings apiKey, API_KEY and --api-key are one name."""
    words = _words(name)
    if _ORDINARY_NAME.search(words):
        return None
    if found := _PASSWORD.search(words):
        return _BESIDE_PASSWORD if found.end() == len(words) else _BESIDE_CREDENTIAL
    if _CREDENTIAL.search(words):
        return _BESIDE_CREDENTIAL
    return _BESIDE_DOUBTFUL if _PERHAPS_CREDENTIAL.search(words) else None


def _named_values(text: str) -> Iterator[Span]:
    position = 0
    while named := _NAMED.search(text, position):
        position = named.end()
        if named["gap"] and not named["name"].startswith("-"):
            continue
        if (readable := _readable_values(named["name"][-_LONGEST_NAME:])) is None:
            continue
        in_query = text[named.start() - 1 : named.start()] in ("?", "&")
        if _EVERYDAY_NAME.fullmatch(named["name"]) and not in_query:
            readable = _BESIDE_DOUBTFUL
        is_setting = in_query or named["name"].startswith("-") or named["name"].isupper()
        if is_setting and readable is _BESIDE_CREDENTIAL and _CREDENTIAL.search(_words(named["name"])):
            readable = _BESIDE_SETTING
        if (span := _value(text, named, readable)) is not None:
            yield span
            position = max(position, span[1])


def _value(text: str, named: re.Match[str], readable: re.Pattern[str]) -> Span | None:
    start = named.end()
    if named["sign"] != "=" or text[named.start("sign") - 1] == " ":  # after NAME=, a blank ends the value
        start = _end(_BLANKS, text, start)
    if _fills_word(text, named):
        return None if readable.match(text, start) else (start, _end(_WORD, text, start))
    opening = text[start : _end(_OPENING, text, start)]
    start += len(opening)
    if readable.match(text, start) or (opening and text[start : start + 1] in ("", *" ,}]\n\0")):
        return None
    if opening:
        return start, _end(_QUOTED_TWICE if opening[-2:-1] == "\\" else _QUOTED[opening[-1]], text, start)
    if named["closed"] and text[start : start + 1] in "[{":
        return None
    if named["sign"] == ":" and _HEADER_NAME.search(named["name"][-_LONGEST_NAME:]):
        return start, _end(_HEADER, text, start)
    return _without_closers(text, start, _end(_BARE, text, start))


def _fills_word(text: str, named: re.Match[str]) -> bool:
    """Whether the value is the rest of a command's word, blanks and all. That of `sh -c` is a script."""
    start = named.start()
    if named["gap"]:
        return named["gap"] == WORD_BREAK
    begins_word = text[start - 1 : start] == WORD_BREAK
    return begins_word and not _SCRIPT_FLAG.search(text[max(0, start - 8) : start])


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _without_closers(text: str, start: int, end: int) -> Span:
    return start, start + len(text[start:end].rstrip(")]}:"))
