"""Parses the `X-Gmail-Labels` header, in which Google Takeout writes system labels in the account's language."""

import csv
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class GmailLabels(NamedTuple):
    flags: tuple[str, ...]
    user_labels: tuple[str, ...]


class _SystemLabels(NamedTuple):
    """Patterns for the lower-case system labels of one language. All but `ignored` are named after their flag."""

    seen: str
    flagged: str
    deleted: str
    draft: str
    junk: str
    ignored: str  # inbox, sent, unread, archived, important, chat and the automatic categories


_ENGLISH = _SystemLabels(
    seen="opened",
    flagged="starred",
    deleted="trash",
    draft="drafts",
    junk="spam",
    ignored="inbox|sent|unread|archived|important|chat|category .*|imap_.*",
)
_TRANSLATIONS = {
    "de": _SystemLabels(
        seen="geöffnet",
        flagged="markiert",
        deleted="papierkorb",
        draft="entwürfe|entwurf",
        junk="spam",
        ignored="posteingang|gesendet|ungelesen|archiviert|wichtig|chat|kategorie[ :].*",
    ),
    "es": _SystemLabels(
        seen="abiertos?",
        flagged="destacados?",
        deleted="papelera",
        draft="borrador(?:es)?",
        junk="spam",
        ignored="recibidos|enviados?|no leídos?|archivados?|importantes?|chat|categoría[ :].*",
    ),
    "fr": _SystemLabels(
        seen="ouverts?",
        flagged="favoris|(?:messages )?suivis",
        deleted="corbeille",
        draft="brouillons?",
        junk="spam",
        ignored="boîte de réception|(?:messages )?(?:envoyé|archivé)s?|non lus?|importants?|chat|catégorie[ :].*",
    ),
    "it": _SystemLabels(
        seen="apert[io]",
        flagged="speciali",
        deleted="cestino",
        draft="bozze",
        junk="spam",
        ignored="posta in arrivo|posta inviata|inviati|da leggere|non letti|archiviat[io]|important[ei]|chat"
        "|categoria[ :].*",
    ),
    "ja": _SystemLabels(
        seen="開封済み",
        flagged="スター付き",
        deleted="ゴミ箱",
        draft="下書き",
        junk="迷惑メール",
        ignored="受信トレイ|送信済み|未読|アーカイブ済み|重要|チャット|カテゴリ[ :].*",
    ),
    "nl": _SystemLabels(
        seen="geopend",
        flagged="met ster",
        deleted="prullenbak",
        draft="concepten",
        junk="spam",
        ignored="inbox|postvak in|verzonden|ongelezen|gearchiveerd|belangrijk|chat|categorie[ :].*",
    ),
    "pl": _SystemLabels(
        seen="otwarte",
        flagged="oznaczone gwiazdką",
        deleted="kosz",
        draft="wersje robocze",
        junk="spam",
        ignored="odebrane|wysłane|nieprzeczytane|zarchiwizowane|ważne|czat|kategoria[ :].*",
    ),
    "pt": _SystemLabels(
        seen="abert[ao]s?",
        flagged="com estrela|marcado com estrela",
        deleted="lixeira|lixo",
        draft="rascunhos?",
        junk="spam",
        ignored="caixa de entrada|enviad[ao]s?|não lid[ao]s?|arquivad[ao]s?|importantes?|chat|categoria[ :].*",
    ),
}


def _compile_labels(labels: _SystemLabels) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in labels._asdict().items()))


_PATTERNS = [_compile_labels(labels) for labels in (_ENGLISH, *_TRANSLATIONS.values())]


@lru_cache(maxsize=4096)
def parse_gmail_labels(header: str) -> GmailLabels:
    """Split the decoded `header` into flags and the labels that the user created.

    English system labels are always recognised. Besides those, only the language with the most matches applies,
    and English wins a tie. "Wichtig" therefore stays a user label beside "Inbox".
    """
    cells = next(csv.reader([" ".join(header.split())], skipinitialspace=True), [])
    labels = [cell.strip() for cell in cells if cell.strip()]
    # getmail stores the IMAP spelling, such as "\\Sent".
    keys = [unicodedata.normalize("NFKC", label).lower().lstrip("\\") for label in labels]
    language = max(_PATTERNS, key=lambda pattern: sum(1 for key in keys if pattern.fullmatch(key)))
    flags = []
    user_labels = []
    for label, key in zip(labels, keys, strict=True):
        match = language.fullmatch(key) or _PATTERNS[0].fullmatch(key)
        if not match:
            user_labels.append(label)
        elif match.lastgroup and match.lastgroup != "ignored":
            flags.append(match.lastgroup)
    return GmailLabels(tuple(flags), tuple(user_labels))
