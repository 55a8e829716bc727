"""Split a URL so that its path can change, for a parent or child, while the rest stays as given."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_PARTS = re.compile(
    r"""
    (?P<caches>(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)*)
    (?:(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]+)(?:://|(?=::)))?
    (?P<rest>.*)
    """,
    re.VERBOSE | re.DOTALL,
)
_WEB = ("http", "https")
_KEPT = "%/:?#[]@!$&'()*+,;=~"  # Whatever has a meaning in a URL, or is an escape already.


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


class Url(NamedTuple):
    """A URL's parts. In `simplecache::zip://a/b::https://host/c.zip?d`, `path` is `a/b`.

    `after` is the rest of a chain, or a web URL's query. `path` begins with any host or bucket.
    """

    caches: str
    scheme: str
    path: str
    after: str

    @staticmethod
    def parse(text: str) -> Url:
        parts = _PARTS.fullmatch(text)
        assert parts is not None
        caches, scheme, rest = parts.groups("")
        is_web = scheme.lower() in _WEB
        end = re.search("[?#]|$" if is_web else "::|$", rest)
        assert end is not None
        path, after = rest[: end.start()].rstrip("/"), rest[end.start() :]
        return Url(caches, scheme.lower() if is_web else scheme, path, after)

    def __str__(self) -> str:
        return f"{self.caches}{self.scheme}{'://' * bool(self.scheme)}{self.path}{self.after}"

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB

    @property
    def has_host(self) -> bool:
        return self.scheme not in ("", "memory") and not self.after.startswith("::")

    @property
    def name(self) -> str:
        name = self.path.rpartition("/")[2]
        return unquote(name) if self.is_web else name

    @property
    def parent(self) -> Url:
        """The URL of the enclosing folder. A host or a bucket is its own parent."""
        return (
            self
            if self.has_host and "/" not in self.path
            else self._at(self.path.rpartition("/")[0])
        )

    def child(self, name: str) -> Url:
        name = quote(name) if self.is_web else name
        return self._at(f"{self.path}/{name}" if self.path else name)

    def _at(self, path: str) -> Url:
        return self._replace(path=path)

    def for_fsspec(self) -> str:
        """Return the URL with unsafe characters in web links escaped, but signatures unchanged."""
        links = str(self).split("::") if not self.is_web else [str(self)]
        is_web = [self.is_web or link.lower().startswith(("http:", "https:")) for link in links]
        return "::".join(
            quote(link, _KEPT) if web else link for link, web in zip(links, is_web, strict=True)
        )
