"""Keep the passwords and signatures in URLs out of everything that we print."""

from __future__ import annotations

import re

HIDDEN = "***"
_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]+)(?=@)")
_WEB_TOKEN = re.compile(r"(https?://)([^/\s:@]+)(?=@)", re.IGNORECASE)
_WEB_QUERY = re.compile(r"""(https?://[^?\s]*\?)(\S*[^\s"':,.)])""", re.IGNORECASE)
_WHOLE_QUERY = re.compile(r"(https?://[^?]*\?).+", re.IGNORECASE | re.DOTALL)


def secrets_in(text: str) -> list[str]:
    return [
        found for each in (_PASSWORD, _WEB_TOKEN, _WEB_QUERY) for _, found in each.findall(text)
    ]


def without_secrets(text: str) -> str:
    """Hide the secrets of each URL in some text. Any part of a query may be one."""
    for pattern in (_WEB_QUERY, _PASSWORD, _WEB_TOKEN) if "://" in text else ():
        text = pattern.sub(rf"\g<1>{HIDDEN}", text)
    return text


def shown_url(url: str) -> str:
    """Hide the secrets of one path or URL, whose query may have been typed with spaces."""
    return without_secrets(_WHOLE_QUERY.sub(rf"\g<1>{HIDDEN}", url))
