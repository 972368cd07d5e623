"""Books as HTML and EPUB."""

import posixpath
import re
import zipfile
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from lxml import etree

from vrd.errors import VrdError
from vrd.io.files import NotTextError, decode_stream
from vrd.kb.readers.books import MAX_BOOK_CHARACTERS, TOO_LONG_MESSAGE, read_prose
from vrd.kb.readers.document import Document
from vrd.kb.readers.sources import ARCHIVE_ERRORS, EPUB_INDEX
from vrd.kb.sentences import clean_text
from vrd.language.word_classes import parse_word_set

MAX_INDEX_BYTES = 4 << 20
BLOCK_TAGS = parse_word_set("p div pre li dd dt tr blockquote section hr h1 h2 h3 h4 h5 h6")
SEPARATORS_BY_TAG = {**dict.fromkeys(BLOCK_TAGS, "\n\n"), "td": " "}
# <head> is not skipped: if a page omits <body>, lxml puts <main> or <article> inside <head>.
SKIPPED_TAGS = parse_word_set("title script noscript style nav")
# Matches the class of a caption or a page number, but not a container's class such as "has-caption".
SKIPPED_CLASS = re.compile(r"(?<!\S)(?!has|with|no-)\S{0,30}(caption|pagenum)")


def read_html(markup: str) -> Document:
    page = _PageParser(markup)
    return read_prose(page.text, page.title)


def read_epub(file: Path) -> Document:
    try:
        with zipfile.ZipFile(file) as archive:
            package_path = str(_parse_xml(archive, EPUB_INDEX).xpath("string(//@full-path)"))
            package = _parse_xml(archive, package_path)
            hrefs_by_id = {item.get("id"): unquote(item.get("href", "")) for item in package.iterfind(".//{*}item")}
            spine = dict.fromkeys(hrefs_by_id[item.get("idref")] for item in package.iterfind(".//{*}itemref"))
            members = [archive.getinfo(posixpath.normpath(posixpath.join(package_path, "..", href))) for href in spine]
            if sum(member.file_size for member in members) > MAX_BOOK_CHARACTERS:
                raise VrdError(TOO_LONG_MESSAGE)
            chapters = [_read_chapter(archive, member) for member in members]
    except NotTextError:
        raise VrdError("the EPUB's chapters are not text; is it locked by DRM?") from None
    except (KeyError, etree.XMLSyntaxError, *ARCHIVE_ERRORS) as error:
        raise VrdError(f"not a readable EPUB ({error})") from None
    title, author = (clean_text(package.findtext(f".//{{*}}{name}") or "") or None for name in ("title", "creator"))
    return read_prose("\n\n".join(chapters), title, author)


def _parse_xml(archive: zipfile.ZipFile, name: str) -> etree._Element:
    with archive.open(name) as member:
        return etree.fromstring(member.read(MAX_INDEX_BYTES))


def _read_chapter(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    with archive.open(member) as content:
        # Without a size, zipfile would decompress up to 1 GB before checking the declared size.
        markup = BytesIO(content.read(member.file_size))
    with decode_stream(markup, f"its chapter {member.filename}") as stream:
        return _PageParser(stream.read()).text


class _PageParser:
    """A streaming lxml target that collects `text` and `title`. lxml's tree builder silently truncates deep pages."""

    def __init__(self, markup: str) -> None:
        self._titles: list[str] = []  # an inline SVG may have a <title> too
        self._prose: list[str] = []
        self._last_start_tag, self._skipped_depth = "", 0
        parser = etree.HTMLParser(target=cast(Any, self), encoding="utf-8", huge_tree=True)
        parser.feed(markup.encode() + b"<p></p>")  # lxml rejects a page without elements
        parser.close()
        self.text, self.title = "".join(self._prose), clean_text("".join(self._titles[:1])) or None

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._last_start_tag, class_names = tag, attributes.get("class") or ""
        if tag == "title":
            self._titles.append("")
        has_skipped_class = tag not in ("html", "body") and SKIPPED_CLASS.search(class_names)
        if self._skipped_depth or tag in SKIPPED_TAGS or has_skipped_class:
            self._skipped_depth += 1
        else:
            self._prose.append("\n" if tag == "br" else SEPARATORS_BY_TAG.get(tag, ""))

    def end(self, tag: str) -> None:
        self._last_start_tag = tag if tag == "br" else ""
        if self._skipped_depth:
            self._skipped_depth -= 1
        else:
            self._prose.append(SEPARATORS_BY_TAG.get(tag, ""))

    def data(self, text: str) -> None:
        if self._last_start_tag == "title":
            self._titles[-1] += text
        elif self._last_start_tag == "br" and not self._skipped_depth:
            self._prose.append(text.lstrip())
            self._last_start_tag = "" if text.strip() else "br"
        elif not self._skipped_depth:
            self._prose.append(text)

    def close(self) -> None:
        """lxml calls this at the end."""
