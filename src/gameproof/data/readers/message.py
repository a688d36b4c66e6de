"""The text that the reader of one mail message sees."""

import codecs
import email
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from html.parser import HTMLParser
from typing import Any

import webencodings

_INLINE = {"a", "b", "big", "em", "font", "i", "s", "small", "span", "strong", "sub", "sup", "u"}
_INLINE |= {"abbr", "code", "del", "ins", "mark", "nobr", "strike", "tt", "wbr"}
_ENCODING = "Content-Transfer-Encoding"
_UNSEEN = ("script", "style")
_REPLACED = "\N{REPLACEMENT CHARACTER}"


def message_text(raw: bytes) -> tuple[str, list[str]]:
    """The subject and the body, and what could not be decoded."""
    faults: list[str] = []
    try:
        message = email.message_from_bytes(raw.removeprefix(codecs.BOM_UTF8))
        if not len(message):
            faults.append("it has no mail headers")
        text = "\n".join([_subject(message, faults), *_bodies(message, faults)])
    except (RecursionError, ValueError, LookupError, TypeError):  # the parser's own failures
        text, faults = raw.decode(errors="replace"), ["its structure cannot be parsed"]
    # A few codecs can produce lone surrogates, which no file can hold.
    return text.strip().encode(errors="replace").decode(), list(dict.fromkeys(faults))


def _subject(message: Message, faults: list[str]) -> str:
    raw = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
    line = "".join(raw.splitlines()).encode(errors="surrogateescape")
    try:  # Latin-1 carries any byte through unchanged
        words = decode_header(line.decode("latin-1")) if b"=?" in line else [(line, None)]
    except HeaderParseError:
        words = [(line, None)]
    # Unmarked bytes that are not UTF-8 are most likely in the character set of the body.
    is_utf8 = _REPLACED not in line.decode(errors="replace")
    usual = None if is_utf8 else next(filter(None, message.get_charsets()), None)
    pieces = ((w.encode("latin-1") if isinstance(w, str) else w, c or usual) for w, c in words)
    return "".join(_text(word, charset, "subject", faults) for word, charset in pieces)


def _bodies(part: Message, faults: list[str]) -> Iterator[str]:
    if part.get_content_disposition() == "attachment":
        return
    if part.is_multipart():
        children: Any = part.get_payload()
        if part.get_content_subtype() == "alternative":
            plain_first = sorted(children, key=lambda c: c.get_content_type() != "text/plain")
            texts = ("\n".join(_bodies(child, faults)) for child in plain_first)
            yield next((text for text in texts if text.strip()), "")
        else:
            for child in children:
                yield from _bodies(child, faults)
    elif part.get_content_maintype() == "multipart":
        faults.append("its parts cannot be told apart")
        yield _decoded(part, faults)
    elif part.get_content_type().startswith("text/html"):
        yield _Visible.text_of(_decoded(part, faults))
    elif part.get_content_maintype() == "text":
        yield _decoded(part, faults)


def _decoded(part: Message, faults: list[str]) -> str:
    known = len(part.defects)
    if isinstance(encoding := part[_ENCODING], str):
        part.replace_header(_ENCODING, encoding.strip())  # the parser compares it as it stands
    content: Any = part.get_payload(decode=True)
    if len(part.defects) > known:
        faults.append("its base64 is damaged")
    return _text(content, part.get_content_charset(), "body", faults)


def _text(content: bytes, charset: str | None, place: str, faults: list[str]) -> str:
    """Mail programs read character sets as browsers do: ISO-8859-1 is Windows-1252, and so on."""
    charset = (charset or "utf-8").partition("*")[0][:40]  # a language may follow the star
    known = webencodings.lookup(charset)
    try:
        # Browsers refuse a few sets that mail uses, such as UTF-7.
        if known is None or known.name == "replacement":
            text: str = content.decode(charset, "replace")
        else:
            text = webencodings.decode(content, "gb18030" if known.name == "gbk" else known)[0]
    except (LookupError, ValueError):
        faults.append(f"its character set {charset!r} is unknown")
        return content.decode(errors="replace")
    if _REPLACED in text:
        faults.append(f"its {place} has bytes that are not {charset}")
    return text


class _Visible(HTMLParser):
    """Comments and inline tags do not split a word, since the reader sees none there."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden = False

    @classmethod
    def text_of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html.replace("<![", "<! ["))  # the parser fails on unknown marked sections
        parser.close()
        return " ".join("".join(parser.pieces).split())

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self.hidden = tag in _UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self.hidden = False
        if tag not in _INLINE:
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.pieces.append(data)
