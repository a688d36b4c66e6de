"""Mail as rows: where messages are found, and what is read of them."""

import base64
import mailbox
import tarfile
from email.message import EmailMessage

import pytest

from gameproof._util.errors import InputError
from gameproof.data.readers.mail import is_mail, read_mail
from gameproof.data.readers.message import message_text


def letter(subject, body="body"):
    return f"Subject: {subject}\n\n{body}\n".encode()


def test_files_maildirs_and_mboxes_at_any_depth(tmp_path):
    (tmp_path / "ham/old").mkdir(parents=True)
    (tmp_path / "ham/old/one.eml").write_bytes(letter("file"))
    (tmp_path / "ham/.DS_Store").write_bytes(b"\0")
    box = mailbox.mbox(tmp_path / "ham/box")
    box.add(letter("first"))
    box.add(letter("second"))
    box.close()
    maildir = mailbox.Maildir(tmp_path / "spam")
    key = maildir.add(letter("delivered"))
    maildir.add_folder("Old").add(letter("filed"))
    (tmp_path / "spam/tmp/part").write_bytes(letter("unfinished"))
    (tmp_path / "spam/dovecot.index").write_bytes(b"\1\2")
    rows = read_mail(tmp_path)
    assert dict(zip(rows["text"].str.split().str[0], rows["label"], strict=True)) == {
        **dict.fromkeys(["file", "first", "second"], "ham"),
        **dict.fromkeys(["delivered", "filed"], "spam"),
    }
    assert {"ham/box#2", "ham/old/one.eml", f"spam/new/{key}"} < set(rows.index)
    assert len(rows) == 5


def test_a_body_line_that_starts_with_from_does_not_start_a_message(tmp_path):
    body = "Hello\n\nFrom now on\nwe meet at noon."
    (tmp_path / "one").write_bytes(b"From a@example.com Mon\n" + letter("plan", body))
    assert read_mail(tmp_path / "one", labelled=False)["text"].to_dict() == {"one": f"plan\n{body}"}


def test_plain_text_is_preferred_and_attachments_are_left_out():
    message = EmailMessage()
    message["Subject"] = "Grüße"
    message.set_content("café", charset="iso-8859-1", cte="base64")
    message.add_alternative("<p>markup</p>", subtype="html")
    message.add_attachment("attached", filename="notes.txt")
    assert message_text(message.as_bytes()) == ("Grüße\ncafé", [])


def test_html_is_read_as_it_is_seen():
    html = b"<style>p {}</style><![odd]><p>ch<!-- x -->e<b>ap</b></p><p>R&amp;D</p>"
    assert message_text(b"Content-Type: text/html\n\n" + html) == ("cheap R&D", [])


@pytest.mark.parametrize(
    ("raw", "fault"),
    [
        (b"Content-Type: text/plain; charset=odd\n\nkept", "'odd' is unknown"),
        (b"Subject: s\n\nkept \xff", "not utf-8"),
        (b"Subject: \xff\n\nkept", "subject"),
        (b"Content-Transfer-Encoding: base64\n\na2VwdA", "base64"),
        (b"Content-Type: multipart/mixed; boundary=b\n\nkept", "parts"),
        (b"kept without headers", "headers"),
    ],
)
def test_damaged_messages_are_named_and_kept(tmp_path, raw, fault):
    (tmp_path / "broken").write_bytes(raw)
    with pytest.warns(UserWarning, match=f"broken .*{fault}"):
        rows = read_mail(tmp_path, labelled=False)
    assert "kept" in rows.loc["broken", "text"]


def test_mail_outside_the_label_folders_is_refused(tmp_path):
    (tmp_path / "stray.eml").write_bytes(letter("s"))
    with pytest.raises(InputError, match=r"No label for 'stray\.eml'"):
        read_mail(tmp_path)


def test_a_table_is_not_taken_for_mail(tmp_path):
    (tmp_path / "table.txt").write_text("From city,text\nOslo,hello\n")
    (tmp_path / "message.txt").write_bytes(letter("s"))
    assert [is_mail(tmp_path / name) for name in ("table.txt", "message.txt")] == [False, True]


def test_all_of_spamassassin_is_read(data_folder, tmp_path):
    with tarfile.open(data_folder / "spamassassin.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    notes = []
    rows = read_mail(tmp_path / "spamassassin", note=notes.append)
    assert rows["label"].value_counts().to_dict() == {"ham": 2750, "spam": 500}
    assert 0 < len(notes) < 150
    assert {note.split()[0] for note in notes} < set(rows.index)


@pytest.mark.parametrize(
    ("raw", "texts"),
    [
        (
            b"From a Mon\nSubject: s\n\nFrom our shop\nhttp://x.example\n",
            ["s From our shop http://x.example"],
        ),
        (b"\nFrom a Mon\nSubject: s\n\n\nFrom b Mon\n>From c Mon\nSubject: t\n\n", ["s", "t"]),
        (b"Content-Type: text/html charset=utf-8\n\npi<wbr>lls", ["pills"]),
        (b"Content-Transfer-Encoding: base64 \n\nY2hlYXA=", ["cheap"]),
    ],
)
def test_sloppy_mail_loses_nothing(tmp_path, raw, texts):
    (tmp_path / "mail.mbox").write_bytes(raw)
    rows = read_mail(tmp_path / "mail.mbox", labelled=False, note=print)
    assert " ".join(rows["text"].iloc[0].split()) == texts[0]
    assert len(rows) == len(texts)


def test_files_that_are_not_mail_are_left_out_with_one_line(tmp_path):
    others = {"1.json": b'{"id": 1}', "1.html": b"<p>x</p>", "README": b"Our mail", "db": b"\0"}
    (tmp_path / "ham").mkdir()
    for name, content in (others | {"1.txt": letter("s"), "../notes.md": b"# Notes"}).items():
        (tmp_path / "ham" / name).write_bytes(content)
    notes = []
    assert read_mail(tmp_path, note=notes.append).index.tolist() == ["ham/1.txt"]
    assert notes == [
        "Files that are not mail are left out: 'notes.md', 'ham/1.html', 'ham/1.json' and 2 more."
    ]


def test_a_corpus_of_bodies_is_read_with_one_summary(tmp_path):
    for number in range(9):
        (tmp_path / f"{number}.txt").write_bytes(b"words" if number else letter("s"))
    notes = []
    assert len(read_mail(tmp_path, labelled=False, note=notes.append)) == 9
    assert notes == [
        "1.txt is read as far as possible: it has no mail headers. "
        "Also damaged, and kept: '2.txt', '3.txt' and 5 more."
    ]


@pytest.mark.parametrize(
    ("declared", "real", "word"),
    [
        ("iso-8859-1", "cp1252", "cœur"),
        ("gb2312", "gb18030", "發票€"),
        ("windows-874", "cp874", "สวัสดี"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("utf-7", "utf-7", "Grüße"),
        ("iso-2022-kr", "iso-2022-kr", "한글"),
    ],
)
def test_character_sets_are_read_as_mail_programs_read_them(declared, real, word):
    raw = word.encode(real)
    marked = f"=?{declared}?b?{base64.b64encode(raw).decode()}?=".encode()
    for subject in [marked] if raw.isascii() else [marked, raw]:
        head = b"Subject: Re:\n %s\nContent-Type: text/plain; charset=%s\n\n"
        message = head % (subject, declared.encode()) + raw
        assert message_text(message) == (f"Re: {word}\n{word}", [])
