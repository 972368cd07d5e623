"""Detecting unsupported document formats by their content, so that the error message can name the format."""

import zipfile
from contextlib import suppress
from pathlib import Path

from vrd.errors import VrdError

MAGIC_BYTES = {
    b"%PDF-": "a PDF; save it as plain text",
    b"{\\rtf": "an RTF document; save it as plain text",
    b"\xd0\xcf\x11\xe0": "an old or locked Word or Excel file; save it as plain text or CSV",
    b"PAR1\x15": "a Parquet table; save it as CSV",
}
ZIP_MEMBERS = {
    "xl/workbook.xml": "an Excel workbook; save it as CSV",
    "word/document.xml": "a Word document; save it as plain text",
    "[Content_Types].xml": "an Office file; save it as plain text or CSV",
    "META-INF/manifest.xml": "an OpenDocument file; save it as plain text or CSV",
    "Index/Document.iwa": "a Pages or Numbers file; export it as plain text or CSV",
}


def reject_unsupported_format(file: Path, name: object) -> None:
    """Raise `VrdError` if `file` is in an unsupported format. The message refers to it as `name`."""
    with file.open("rb") as content:
        head = content.read(8)
        descriptions = [description for magic, description in MAGIC_BYTES.items() if head.startswith(magic)]
        if head.startswith(b"PK"):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(content) as archive:
                descriptions = [text for member, text in ZIP_MEMBERS.items() if member in archive.namelist()]
    if descriptions:
        raise VrdError(f"{name} is {descriptions[0]}")
