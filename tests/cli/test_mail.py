"""Mail as programs save it, and one prediction for each message."""

import gzip
import io
import mailbox
from email.message import EmailMessage
from pathlib import Path

import pytest

from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader

QUICK = "--rounds 5 --no-tuning --algorithm gentle"
PLAIN, HTML = "Content-Type: text/plain\n\n", "Content-Type: text/html\n\n"
FORWARDED = "Content-Type: message/rfc822\n\n"


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def mails(word, count):
    for number in range(count):
        mail = EmailMessage()
        mail["From"], mail["Subject"] = "a@example.com", f"note {number}"
        mail.set_content(f"{word} for you\n\nFrom here on, {word}\n")
        yield mail


def mbox(word, count):
    box = mailbox.mbox("scratch")
    for mail in mails(word, count):
        box.add(mail)
    box.close()
    raw = Path("scratch").read_bytes()
    Path("scratch").unlink()
    return raw


def multipart(kind, *parts):
    body = "".join(f"--{kind}\n{part}\n" for part in parts)
    return f"Content-Type: multipart/{kind}; boundary={kind}\n\n{body}--{kind}--\n"


def texts(folder):
    with open_reader(folder, ReadOptions()) as table:
        return [" ".join(text.split()) for text in table.read().cells["text"]]


def text_of(rest):
    write("mail/a/1", b"From: a\nTo: b\n" + (rest.encode() if isinstance(rest, str) else rest))
    (text,) = texts("mail")
    return text


@pytest.fixture
def _model(reweigh):
    write("train/ham.mbox.gz", gzip.compress(mbox("lunch", 20)))
    write("train/spam", mbox("prize", 20))
    write("train/spam.msf", "// <!-- <mdb:mork:z v='1.4'/> -->")
    fitted = reweigh(f"fit train {QUICK} -o m.json --json").json
    assert (fitted["rows"], fitted["classes"]) == (40, ["ham", "spam"])


@pytest.mark.usefixtures("_model")
@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        gzip.compress,
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: b"\xef\xbb\xbf\n" + raw.rstrip(),
        lambda raw: raw.replace(b">From", b"From"),
        lambda raw: raw.replace(b"\nFrom: ", b"\nReceived: a\n\tb\n\tc\nFrom: "),
    ],
)
def test_a_mailbox_is_told_by_its_content(reweigh, monkeypatch, saved):
    raw = saved(mbox("prize", 2) + mbox("lunch", 1))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(raw)))
    write("Inbox", raw)
    write("in.csv", raw)
    for name in "Inbox", "in.csv", "-":
        assert reweigh(f"predict m.json {name}").rows[1:] == [["spam"], ["spam"], ["ham"]]
    write("test/ham/Inbox", saved(mbox("lunch", 3)))
    write("test/spam/Inbox", saved(mbox("prize", 4)))
    assert reweigh("evaluate m.json test --json").json["confusion"] == [[3, 0], [0, 4]]
    assert [row[1] for row in reweigh("predict m.json test").rows[1:]] == list("1231234")
    assert texts("test")[0] == "note 0 lunch for you From here on, lunch"
    assert "is mail, not a table" in reweigh("evaluate m.json Inbox").error


@pytest.mark.usefixtures("_model")
def test_only_cur_and_new_of_a_maildir_are_mail(reweigh):
    Path("test").mkdir()
    for label, word in ("ham", "lunch"), ("spam", "prize"):
        box = mailbox.Maildir(f"test/{label}")
        for mail in mails(word, 2):
            box.add(mail)
        box.add_folder("Old").add(mail)
        write(f"test/{label}/cur/1.host:2,S", bytes(mail))
        write(f"test/{label}/tmp/2.host", bytes(mail))
        write(f"test/{label}/dovecot.index", bytes(range(256)))
        write(f"test/{label}/dovecot-uidlist", "3 V1 N4\n")
    assert reweigh("evaluate m.json test --json").json["confusion"] == [[3, 0], [0, 3]]
    result = reweigh("predict m.json test/spam")
    assert [row[2] for row in result.rows[1:]] == ["spam"] * 3
    assert "left out '.Old', 'dovecot-uidlist', 'dovecot.index', 'tmp'" in result.err
    assert "class" in reweigh("fit test/spam").error
    write("copy/cur/1", bytes(mail))
    write("copy/dovecot-uidlist", "3 V1 N4\n")
    assert [row[2] for row in reweigh("predict m.json copy").rows[1:]] == ["spam"]


@pytest.mark.usefixtures("_model")
def test_odd_files_stop_nothing(reweigh):
    folded = "Received: a\n" + "\tby b\n" * 30 + "Subject: prize\n\nprize"
    write("one.eml", folded)
    assert reweigh("predict m.json one.eml").rows[1:] == [["spam"]]
    nested = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(1500))
    odd = [folded, "From: a\nTo: b\n\n", f"From: a\n{nested}\nprize", "", bytes(range(256))]
    for at, content in enumerate([*odd, gzip.compress(folded.encode())[:-9]]):
        write(f"test/spam/{at}", content)
    result = reweigh("predict m.json test")
    assert [row[0][-1] for row in result.rows[1:]] == list("012345")
    assert result.err.count("Warning") == 3
    assert reweigh("evaluate m.json test --json").json["rows"] == 6


def test_every_line_is_a_message(reweigh):
    write("train/ham.txt", "".join(f"From home, lunch at {n}\n" for n in range(20)))
    write("train/spam.txt", "".join(f"# {n} prize for you\n" for n in range(20)))
    assert reweigh(f"fit train {QUICK} -o m.json --json").json["rows"] == 40
    assert reweigh("evaluate m.json train --json").json["rows"] == 40
    assert len(reweigh("predict m.json train").rows[1:]) == 40
    write("new", "From home, lunch\nNote: lunch\n\n# 1 prize for you")
    rows = reweigh("predict m.json new").rows[1:]
    assert (len(rows), rows[0], rows[3]) == (4, ["ham"], ["spam"])


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (multipart("mixed", HTML + "<p>body", PLAIN + "footer"), "body footer"),
        (multipart("mixed", HTML + "body", "Content-Disposition: attachment\n\nno"), "body"),
        (multipart("alternative", HTML + "rich", PLAIN + "plain"), "plain"),
        (multipart("alternative", PLAIN + " ", multipart("related", HTML + "rich")), "rich"),
        (multipart("mixed", multipart("alternative", PLAIN + "a", HTML + "a"), HTML + "b"), "a b"),
        (multipart("mixed", PLAIN + "see", f"{FORWARDED}Subject: a\n{HTML}b"), "see a b"),
        ("Content-Type: multipart/mixed; boundary=lost\n\nbody", "body"),
        (HTML + "<b>F</b>ree Vi<!-- x -->ag<xyz>ra", "Free Viagra"),
        (HTML + "a<p>b</p>c<br>d<table><tr><td>e<td>f</table>", "a b c d e f"),
        (HTML + "<script>if (a<b) c</script><style>p {}</style><a title='>'>1 < 2", "1 < 2"),
        (HTML + "<font>" * 3000 + "deep</html> &euro;", "deep €"),
        (HTML, ""),
        ("Subject: =?utf-8?q?caf=C3?=\n =?utf-8?q?=A9?=\n\tnoir\n\n", "café noir"),
        ("Subject: =?iso-8859-1?q?=805?= =?none?q?_off?=\n\n", "€5 off"),
        ("Subject: =?utf-8?b?a?=\n\nbody", "=?utf-8?b?a?= body"),
        ("Subject: a\0b\n\nc\0d", "ab cd"),
    ],
    ids=range(16),
)
def test_the_text_of_a_mail(content, text):
    assert text_of(content) == text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "it\u2019s €5"),
        ("gb2312", "gb18030", "朱镕基 發票 €"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("shift_jis", "cp932", "①番"),
        ("iso-2022-kr", "iso2022_kr", "안녕"),
        ("utf-7", "utf-7", "Grüße"),
        ("x-unknown", "utf-8", "Grüße aus Köln"),
        ("undefined", "ascii", "hello"),
        ("a\0b", "ascii", "hello"),
    ],
)
def test_a_charset_means_what_it_does_on_the_web(label, codec, text):
    header = f"Content-Type: text/plain; charset={label}\n\n"
    assert text_of(header.encode() + text.encode(codec)) == text


def test_half_a_surrogate_pair_is_replaced():
    assert text_of("Content-Type: text/plain; charset=utf-7\n\na +2D0- b") == "a ? b"
