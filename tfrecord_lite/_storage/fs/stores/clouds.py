"""S3, Google Cloud Storage, Azure and the Hugging Face Hub."""

from __future__ import annotations

from typing import Any

from ..local import Stamp
from .base import Store


class ObjectStore(Store):
    """s3fs and gcsfs, which return from a copy only when it is done."""

    def rename(self, path: str, target: str) -> None:
        self.forget(path)
        self.fs.cp_file(path, target)


class Azure(Store):
    """adlfs starts a copy and returns. Removing the source then would fail the copy."""

    def _is_copied(self, target: str, size: int) -> bool:
        from fsspec.asyn import sync

        async def copy_status() -> Any:
            container, blob, _ = self.fs.split_path(target)
            async with self.fs.service_client.get_blob_client(container, blob) as client:
                return (await client.get_blob_properties()).copy.status

        status = sync(self.fs.loop, copy_status) if hasattr(self.fs, "service_client") else None
        if status in ("failed", "aborted"):
            raise OSError(f"the store reports that a copy has {status}")
        return status != "pending" and super()._is_copied(target, size)


class HuggingFace(Store):
    """The Hugging Face Hub, whose cache is cleared only in part.

    Clearing all of it would make each call look up the repository and list a folder.
    """

    is_concurrent, has_folders = False, False

    def forget(self, path: str) -> None:
        self.fs.dircache.clear()

    def info(self, path: str) -> dict[str, Any]:
        if not self.fs.resolve_path(path).path:  # The root of a repository has no entry.
            return {"type": "directory", "size": 0}
        return dict(self.fs.info(path, refresh=True, expand_info=True))

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        """Read a range. Pass the size to save a request, and turn off megabytes of read-ahead."""
        with self.fs.open(path, "rb", size=stamp.size, cache_type="none") as file:
            file.seek(start)
            return file.read(stop - start), None

    def why_not_writable(self, path: str) -> str | None:
        if path.startswith("buckets/"):
            return None
        return (
            "each file that we stage, copy or remove would be a commit of its own to the "
            "repository. Write a local folder, and upload that"
        )
