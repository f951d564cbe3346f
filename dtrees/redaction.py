"""Find the passwords and the signed queries of URLs, and keep them out of messages."""

import re
import traceback

_PASSWORD = re.compile(
    r"""
    (?<=://) (?:
        # A password may hold / and @. But digits there are a port, and one letter is a drive.
        (?![a-z]:[/\\]) [^\s/:\[]* : (?!\d+[/?]|:\w+://) (?:
            \S*? @ (?= (?:[\w-]+(?:\.[\w-]+)+|localhost) (?::\d+)? (?:[/?\s'"]|$) ) | \S* @
        )
        | [\w.-]+ : (?!\d+\b) [^\n/'"@]* @  # with spaces
    )
    | (?: (?<=http://) | (?<=https://) ) [^\s/?]* @  # a token as the user
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BARE_PASSWORD = re.compile(
    r"""(?<![^\s'"(])(?!mailto:)[a-z][\w.-]+:(?![/\\:])[^\s'"@]{6,}@(?=\w)""", re.IGNORECASE
)
_QUERY = re.compile(r"""(\?|%3F)[\w.~%&-]+?(=|%3D)[^\s'"]*(?<![.,:;)])""", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(sig|signature|token|key|keyid|secret|password|credential|auth)(=|%3D)|x-amz-", re.IGNORECASE
)
_S3_KEYS = re.compile(r"s3a?://[^/@]*:.*@")  # S3 has no ports, so digits are a secret too
_REVISION = re.compile(r"\b(git|github)://[^@]*@")  # as in github://owner:repository@commit


def has_password(url: str) -> bool:
    """Also if it has a token in place of a user, or is a link of a chain of URLs."""
    return bool(_S3_KEYS.search(url) or _PASSWORD.search(_REVISION.sub("", url)))


def is_signed(url: str) -> bool:
    """Whether its query may grant access. On the web, a key can have any name."""
    address, _, query = url.partition("?")
    is_on_the_web = bool(query and re.search("https?://", address, re.IGNORECASE))
    return is_on_the_web or bool("://" in address and _SECRET_NAME.search(query))


def redacted(text: str) -> str:
    """Any text, without the passwords and the queries of the URLs in it."""

    def without_query(word: re.Match[str]) -> str:
        query = _QUERY.search(word[0])
        is_secret = query and ("://" in word[0][: query.start()] or _SECRET_NAME.search(query[0]))
        return _QUERY.sub("", word[0]) if is_secret else word[0]

    return re.sub(r"\S+", without_query, _PASSWORD.sub("", text))


def quoted(error: object) -> str:
    """A library's message, which may hold a URL without its scheme. Ours may hold like names."""
    return _BARE_PASSWORD.sub("", redacted(str(error)))


def safe_cause(error: BaseException) -> BaseException | None:
    """For `raise ... from`: the error, unless a traceback of it would show a secret."""
    shown = "".join(traceback.format_exception(error, limit=0))
    return error if quoted(shown) == shown else None
