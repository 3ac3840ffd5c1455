"""Renders a summary as a self-contained HTML file, which embeds its images and loads no external resources."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from html import escape

from ebbtide.adapters.posts.summary import PostCard, PostImage
from ebbtide.engine.formatting import format_count

HTML_SIGNATURE = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="generator" content="Ebbtide">'
_HTML_HEAD = """
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="referrer" content="no-referrer">
<style>
:root { color-scheme: light dark; --faint: light-dark(#5b6872, #9eabb5); --line: light-dark(#dde3e8, #333e47); }
body { font: 17px/1.5 system-ui, sans-serif; margin: 0 auto; padding: 24px 14px; max-width: 640px;
  background: light-dark(#f4f6f8, #14191d); }
h1 { margin: 0; font-size: 26px; }
article { background: light-dark(#fff, #1e252b); border: 1px solid var(--line); border-radius: 12px; padding: 16px;
  margin: 16px 0; break-inside: avoid; }
article p { margin: 6px 0; white-space: pre-wrap; overflow-wrap: anywhere; }
small, small a { color: var(--faint); font-size: 14px; }
div { display: grid; gap: 6px; grid-template-columns: repeat(auto-fit, minmax(45%, 1fr)); }
img { width: 100%; max-height: 520px; object-fit: cover; border-radius: 8px; margin: 4px 0; }
</style>"""
_MAX_IMAGE_SIDE_PIXELS = 1200


def format_post_date(card: PostCard) -> str:
    """Return the creation date of the post in the form "1 May 2024"."""
    return f"{datetime.fromisoformat(card.time):%-d %B %Y}"


def render_summary_html(title: str, cards: Sequence[PostCard]) -> str:
    """Return an HTML document that shows `cards` in order. Read and scale their images in a thread pool."""
    images = [image for card in cards for image in card.images]
    with ThreadPoolExecutor() as pool:
        html_by_image = dict(zip(images, pool.map(_render_image, images), strict=True))
    articles = [_render_article(card, html_by_image) for card in cards]
    return "\n".join([HTML_SIGNATURE + _HTML_HEAD, _render_heading(title, cards), *articles, "</html>\n"])


def _render_heading(title: str, cards: Sequence[PostCard]) -> str:
    subtitle = format_count(len(cards), "post")
    years = sorted({card.time[:4] for card in cards})
    if len(years) > 1:
        subtitle += f", from {years[0]} to {years[-1]}"
    return f"<title>{escape(title)}</title><h1>{escape(title)}</h1><small>{subtitle}</small>"


def _render_article(card: PostCard, html_by_image: Mapping[PostImage, str]) -> str:
    date_html = format_post_date(card)
    if card.url:
        date_html = f'<a href="{escape(card.url)}">{date_html}</a>'
    text = card.text
    if not text and not card.images:
        text = card.name
    images_html = "".join(html_by_image[image] for image in card.images)
    footer = " · ".join(card.footer_items)
    return (
        f'<article><small>{date_html}</small><p dir="auto">{escape(text)}</p><div>{images_html}</div>'
        f"<small>{escape(footer)}</small></article>"
    )


def _render_image(image: PostImage) -> str:
    """Return an <img> element with a data URL, or a placeholder if `image` cannot be decoded."""
    from ebbtide.adapters.thumbnails import create_thumbnail

    if jpeg_bytes := create_thumbnail(image.source_path, _MAX_IMAGE_SIDE_PIXELS):
        data_url = f"data:image/jpeg;base64,{b64encode(jpeg_bytes).decode()}"
        return f'<img alt="{escape(image.description)}" src="{data_url}">'
    return "<small>A picture could not be read.</small>"
