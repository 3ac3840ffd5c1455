"""Builds PDFs, ZIP-based documents and pictures of pages."""

import io
import zipfile

import pypdfium2
from PIL import Image


def build_pdf(*page_texts, page_entries="", catalog_entries="", trailer_entries=""):
    """Return a PDF with an A4 page for each of `page_texts`. The other arguments are entries of its dictionaries."""
    page_references = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(page_texts)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog_entries}>>",
        f"<</Type/Pages/Count {len(page_texts)}/Kids[{page_references}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for text in page_texts:
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.splitlines())
        stream = f"BT /F1 11 Tf 16 TL 60 780 Td {lines} ET"
        resources = "/MediaBox[0 0 595 842]/Resources<</Font<</F1 3 0 R>>>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{resources}/Contents {len(objects) + 2} 0 R{page_entries}>>")
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")

    source = "%PDF-1.7\n"
    cross_references = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, definition in enumerate(objects, start=1):
        cross_references += f"{len(source):010} 00000 n \n"
        source += f"{number} 0 obj\n{definition}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer_entries}>>\nstartxref\n{len(source)}\n%%EOF\n"
    return (source + cross_references + trailer).encode()


def render_page(text):
    """Return an RGB image of an A4 page with `text`, at 144 dpi."""
    with pypdfium2.PdfDocument(build_pdf(text)) as document:
        return document[0].render(scale=2).to_pil().convert("RGB")


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def add_scans(pdf_content, images_by_page_index):
    """Return `pdf_content` with each image covering the page at its index."""
    buffer = io.BytesIO()
    with pypdfium2.PdfDocument(pdf_content) as document:
        for page_index, image in images_by_page_index.items():
            page = document[page_index]
            image_object = pypdfium2.PdfImage.new(document)
            image_object.load_jpeg(io.BytesIO(encode_image(image, "JPEG")), inline=True)
            image_object.set_matrix(pypdfium2.PdfMatrix().scale(*page.get_size()))
            page.insert_obj(image_object)
            page.gen_content()
        document.save(buffer)
    return buffer.getvalue()


def build_scanned_pdf(text):
    """Return a PDF that shows `text` and has no text layer."""
    return add_scans(build_pdf(""), {0: render_page(text)})


def photograph_page(page, angle_degrees):
    """Return `page` as it lies on a brown table in dim light, rotated by `angle_degrees`."""
    dimmed_page = page.point(lambda level: 30 + level * 0.7)
    return dimmed_page.rotate(angle_degrees, Image.Resampling.BILINEAR, expand=True, fillcolor=(120, 80, 50))


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member_name, content in contents_by_name.items():
            archive.writestr(member_name, content)
    return buffer.getvalue()
