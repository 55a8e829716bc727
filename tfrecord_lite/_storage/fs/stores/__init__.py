"""The requests that we make of a store, and how each kind of store differs.

`base` uses fsspec's documented API. The other modules override it where a library behaves
otherwise. None of them retries or translates an error: `retrying` does that for all.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...._extras import require
from ..url import Url
from .base import Archive, Cached, Store
from .clouds import Azure, HuggingFace, ObjectStore
from .ftp import Ftp
from .web import Web

_BY_PROTOCOL: dict[str, type[Store]] = {
    **dict.fromkeys(("s3", "s3a", "gs", "gcs"), ObjectStore),
    **dict.fromkeys(("abfs", "abfss", "az"), Azure),
    **dict.fromkeys(("zip", "tar", "libarchive"), Archive),
    "hf": HuggingFace,
    "ftp": Ftp,
}


def connect(url: Url, options: Mapping[str, Any]) -> tuple[Store, str]:
    """Return a URL's store, and its path there.

    fsspec keeps one connection for each process, or thread, which is what makes a fork safe.
    """
    fsspec, text, options = require("fsspec", "A URL"), url.for_fsspec(), dict(options)
    for scheme in ("http", "https"):
        # Otherwise aiohttp re-encodes the URL, and so alters a signature.
        if f"{scheme}://" in text:
            options[scheme] = {"encoded": True, **options.get(scheme, {})}
    if url.is_web and not url.caches:  # fsspec would take the `::` of an IPv6 host for a chain.
        own = {key: value for key, value in options.items() if key not in ("http", "https")}
        return Web(fsspec.filesystem(url.scheme, **options[url.scheme] | own)), text
    filesystem, path = fsspec.core.url_to_fs(text, **options)
    if url.scheme in ("ftp", "sftp"):  # fsspec would end the path at a `?` or a `#`.
        path = "/" + url.path.partition("/")[2]
    return (Cached if url.caches else _BY_PROTOCOL.get(url.scheme, Store))(filesystem), path
