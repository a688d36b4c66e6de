"""Mail as rows: where messages are found, and what is read of them."""

import mailbox
import tarfile
from email.message import EmailMessage

import pytest

from gameproof.data.readers.mail import is_mail, read_mail
from gameproof.data.readers.message import message_text
from gameproof.errors import InputError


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
