"""Whether a node can use the run's storage. It imports little, so that the check takes a second."""

import socket
import uuid
from collections.abc import Sequence

from soundfold import storage
from soundfold.errors import UserError


def obstacle(marks: Sequence[str], readable: Sequence[str]) -> str:
    """What keeps this node from the files, or empty text. It must also be able to write beside each mark."""
    try:
        for url in (*marks, *readable):
            if not storage.exists(url):
                return (
                    f"{socket.gethostname()} does not see {url.rpartition('/')[0] if url in marks else url}."
                )
        for mark in marks:
            storage.write(own := f"{mark}.{uuid.uuid4().hex[:8]}", "")
            storage.remove(own)
    except UserError as error:
        return f"{socket.gethostname()}: {error}"
    return ""
