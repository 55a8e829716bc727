"""Keep the passwords and signatures in URLs out of everything that we print."""

from __future__ import annotations

import re

HIDDEN = "***"
_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]+)(?=@)")
_WEB_TOKEN = re.compile(r"(https?://)([^/\s:@]+)(?=@)", re.IGNORECASE)
_WEB_QUERY = re.compile(r"""(https?://[^?\s]*\?)([^\s"']*[^\s"':,.)])""", re.IGNORECASE)


def secrets_in(text: str) -> list[str]:
    return [
        found for each in (_PASSWORD, _WEB_TOKEN, _WEB_QUERY) for _, found in each.findall(text)
    ]


def without_secrets(text: str) -> str:
    """Hide the secrets of each URL in some text. Any part of a query may be one."""
    for pattern in (_WEB_QUERY, _PASSWORD, _WEB_TOKEN) if "://" in text else ():
        text = pattern.sub(rf"\g<1>{HIDDEN}", text)
    return text
