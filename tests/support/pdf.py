"""Small PDF files with text."""

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def write_pdf(path, *page_texts, repeat_count=1):
    """Each page draws its text `repeat_count` times, which makes it slow to extract."""
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    writer = PdfWriter()
    for text in page_texts:
        page = writer.add_blank_page(200, 200)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content = ContentStream(None, None)
        content.set_data(f"BT /F 12 Tf 10 100 Td {f'({text}) Tj ' * repeat_count}ET".encode())
        page.replace_contents(content)
    writer.write(path)
