"""A buyer's file as text."""

import io
import zipfile

import pytest

TABLE = "姓名\t城市\r\n小明\t上海 🐦\r\n"
OLD_OFFICE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)
AS_UTF8 = 'Save it as UTF-8 ("CSV UTF-8" in Excel), and send it again.'


@pytest.fixture
def send(finch, agent):
    agent.task(lambda task: [task.files[0].text(*task.parameters.values())])
    return lambda data, **parameters: finch.task(("a.csv", data), parameters=parameters)


def zipped(*names):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), "<a/>")
    return data.getvalue()


@pytest.mark.parametrize("named", [{}, {"encoding": "utf8"}, {"encoding": "gbk"}, {"encoding": "latin-1"}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_says_how_to_read_a_file(send, encoding, named):
    assert send(f"\ufeff{TABLE}".encode(encoding), **named).data == [TABLE]


@pytest.mark.parametrize("text", [TABLE, "", "PK and %PDF- are words", f"{TABLE * 20}a stray \0"])
def test_a_file_with_no_mark_is_utf8(send, text):
    assert send(text.encode()).data == [text]


@pytest.mark.parametrize(
    "encoding", ["cp1252", "latin-1", "cp437", "gb18030", "utf-16", "utf-16-be", "utf-32"]
)
def test_an_agent_may_name_any_of_pythons_encodings(send, encoding):
    text = "café\x80" if encoding == "latin-1" else "café"
    assert send(text.encode(encoding), encoding=encoding).data == [text]


def test_a_file_that_is_not_in_the_named_encoding_is_refused(send):
    assert "is not ASCII text. Save it as ASCII, and" in send(b"caf\xe9", encoding="ascii").error.message


@pytest.mark.parametrize(
    "data",
    [
        "姓名,城市".encode("gbk"),
        "名前,都市".encode("shift_jis"),
        "café".encode("cp1252"),
        TABLE.encode("utf-16-le"),
        TABLE.encode("utf-16")[:-1],
        f"\ufeff{TABLE}".encode("utf-32-be"),
    ],
)
def test_no_other_encoding_is_guessed(send, data):
    assert str(send(data).error) == f"unreadable_file: The text/csv file is not UTF-8 text. {AS_UTF8}"


@pytest.mark.parametrize(
    "data",
    [
        "name,city".encode("utf-16-le"),
        "name,city".encode("utf-16-be"),
        "Имя и город".encode("utf-16-le"),
        f"\ufeff{TABLE}".encode("utf-32-le"),
        f"\ufeff{'🐦' * 100}".encode("utf-32-le"),
        bytes(100),
    ],
)
def test_text_that_is_full_of_nuls_is_called_so(send, data):
    assert send(data).error.message.endswith(f"full of NUL characters, so it is not UTF-8 text. {AS_UTF8}")


@pytest.mark.parametrize(
    ("data", "kind", "mend"),
    [
        (b"%PDF-1.4\n1 0 obj", "a PDF", ".txt"),
        (zipped("[Content_Types].xml", "xl/workbook.xml"), "an Excel workbook", "CSV UTF-8"),
        (OLD_OFFICE + "Workbook".encode("utf-16-le"), "an Excel workbook", "CSV UTF-8"),
        (zipped("xl/workbook.xml", "word/document.xml"), "a Word document", ".txt"),
        (OLD_OFFICE + "WordDocument".encode("utf-16-le"), "a Word document", ".txt"),
        (zipped("ppt/presentation.xml"), "a PowerPoint presentation", ".txt"),
        (OLD_OFFICE + "PowerPoint Document".encode("utf-16-le"), "a PowerPoint presentation", ".txt"),
    ],
    ids=["pdf", "xlsx", "xls", "docx", "doc", "pptx", "ppt"],
)
def test_a_document_is_called_what_it_is_whatever_its_media_type(send, data, kind, mend):
    error = send(data).error
    assert str(error).startswith(f"unreadable_file: The file is {kind}, not plain text.")
    assert mend in error.message
