"""The text of a mail, or of each mail in a mailbox."""

import codecs
import email
import re
from contextlib import suppress
from email.header import decode_header
from email.message import Message
from email.parser import BytesHeaderParser
from typing import Any

import webencodings
from selectolax.lexbor import LexborHTMLParser

from reweigh.cli.messages import InputError, say
from reweigh.cli.reading.decoding import decoded

_HEADERS = "from|to|subject|date|received|return-path|message-id|mime-version|content-type"
# Bodies may hold an unquoted "From ", so a new mail also needs a date or a header after it.
_FROM_LINE = re.compile(
    rf"(?m)^From (?:.* \w{{3}} \w{{3}} +\d+ \d+:\d\d.*\n|.*\n(?=(?i:{_HEADERS}|x-\S+):))".encode()
)
_BLOCKS = (
    "address,article,aside,blockquote,br,caption,center,dd,div,dt,footer,form,h1,h2,h3,h4,h5,h6,"
    "header,hr,li,main,nav,ol,option,p,pre,section,table,td,th,title,ul"
)


def split_mails(raw: bytes, source: str) -> list[bytes]:
    """Give the mails of a mailbox or the one of a mail's file; none if the file is neither."""
    raw = raw.removeprefix(codecs.BOM_UTF8).lstrip()
    if _FROM_LINE.match(raw):
        return [re.sub(rb"(?m)^>(>*From )", rb"\1", mail) for mail in _FROM_LINE.split(raw)[1:]]
    headers = BytesHeaderParser().parsebytes(raw[: 2**16])
    is_named = len(headers) and source.lower().endswith(".eml")
    return [raw] if is_named or sum(name in headers for name in _HEADERS.split("|")) > 1 else []


def mail_text(raw: bytes, source: str, encoding: str | None) -> str:
    """Give the subject and body. `encoding` is for the parts that name none."""

    def text(raw: bytes | str, label: str | None) -> str:
        return raw if isinstance(raw, str) else _by_label(raw, label or encoding or "", source)

    def subject_and_body(mail: Message) -> str:
        subject = mail.get("subject", "")
        unfolded = " ".join(subject.split()) if isinstance(subject, str) else subject
        with suppress(email.errors.HeaderParseError):
            subject = "".join(text(*word) for word in decode_header(unfolded))
        return f"{subject}\n{body(mail)}"

    def body(part: Any) -> str:
        kind = part.get_content_type()
        if part.is_multipart():
            inner = part.get_payload()
            if kind == "multipart/alternative":
                plain_first = sorted(inner, key=lambda p: p.get_content_type() != "text/plain")
                return next(filter(None, map(body, plain_first)), "")
            read = subject_and_body if kind.startswith("message/") else body
            return "\n".join(map(read, inner)).strip()
        is_attached = part.get_filename() or part.get_content_disposition() == "attachment"
        # A multipart whose boundary is missing holds its text directly.
        if is_attached or not kind.startswith(("text/plain", "text/html", "multipart/")):
            return ""
        content = text(part.get_payload(decode=True), part.get_content_charset())
        return (_html_text(content) if kind == "text/html" else content).strip()

    try:
        found = subject_and_body(email.message_from_bytes(raw))
    except (RecursionError, TypeError, ValueError):  # as `email` raises on some broken headers
        say(f"Warning: {source}: a mail is malformed, and is read as plain text")
        found = text(raw, None)
    # UTF-7 can spell half of a surrogate pair, which is no character.
    return found.replace("\0", "").encode(errors="replace").decode()


def _by_label(raw: bytes, label: str, source: str) -> str:
    """Read a charset's label as browsers do, or else as Python does; detect an unknown one."""
    with suppress(LookupError, ValueError):
        web = webencodings.lookup(label)
        if web is None or web.name == "replacement":  # browsers refuse some charsets of mail
            return raw.decode(label, "replace")
        # The standard reads GBK as its superset, which webencodings does not.
        return webencodings.decode(raw, "gb18030" if web.name == "gbk" else web)[0]
    with suppress(InputError):
        return decoded(raw.replace(b"\0", b""), source, None)
    return raw.decode(errors="replace")


def _html_text(html: str) -> str:
    """Give the words as a reader sees them: only blocks and line breaks part them."""
    page = LexborHTMLParser(html)
    page.strip_tags(["script", "style"])
    for block in page.css(_BLOCKS):
        block.insert_before(" ")
        block.insert_after(" ")
    return page.text()
