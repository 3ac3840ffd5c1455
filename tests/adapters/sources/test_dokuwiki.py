"""Tests the `dokuwiki` source. File names, change logs and link resolution follow DokuWiki 2022-07-31."""

import math
import os
import random
from collections import Counter

import pytest
from support.filesystem import SECONDS_PER_DAY, find_traces

from ebbtide.adapters.sources.dokuwiki.markup import extract_targets
from ebbtide.adapters.sources.dokuwiki.page_ids import WikiTarget, decode_file_name
from ebbtide.adapters.sources.dokuwiki.similarity import find_nearest_neighbours

BASE_TIME = 1_600_000_000


class WikiBuilder:
    """Writes the files of a wiki, each with the mtime `BASE_TIME`."""

    def __init__(self, root):
        self.root = root
        self.data_directory = root / "data"

    def write_file(self, relative_path, text="text"):
        path = self.data_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (BASE_TIME, BASE_TIME))
        return path

    def write_page(self, name, text="text"):
        return self.write_file(f"pages/{name.replace(':', '/')}.txt", text)


@pytest.fixture
def wiki(home_directory):
    return WikiBuilder(home_directory / "wiki")


def format_change(age_days, change_type, login="anna", size_change=""):
    """Return a change log line for a change `age_days` before `BASE_TIME`."""
    timestamp = BASE_TIME - age_days * SECONDS_PER_DAY
    return f"{timestamp}\t198.51.100.7\t{change_type}\tplan\t{login}\tsummary\t\t{size_change}\n"


def get_related_names(inspector, thing_id, relation):
    return sorted(
        inspector.get_field(related_id, "name") for related_id in inspector.get_related_ids(thing_id, relation)
    )


def compute_cosine(first_vector, second_vector):
    dot_product = sum(weight * second_vector.get(word, 0) for word, weight in first_vector.items())
    return dot_product / (math.hypot(*first_vector.values()) * math.hypot(*second_vector.values()))


def test_links_resolve_as_in_dokuwiki(wiki, read_sources):
    expected_names_by_link = {
        "two": "a:b:two",
        " Two Words |title": "a:b:two_words",
        "two/words": "a:b:two_words",
        ":top#section": "top",
        "..:one?do=edit": "a:one",
        "..one": "a:one",
        "..:..:..:top": "top",
        ".deep:er": "a:b:deep:er",
        "A;One": "a:one",
        "a:": "a:start",
        ".:": "a:b:b",
        "c:": "c",
        ":": "start",
        ":Über uns!": "ueber_uns",
        ":Việt Nam": "việt_nam",
        ":„Привет“": "привет",
    }
    unresolved_links = ["top", "wp>two", "https://two", "two@example.org", "\\\\host\\two", "#two", "none"]
    for name in expected_names_by_link.values():
        wiki.write_page(name)
    pages_by_link = {
        link: wiki.write_page(f"a:b:p{index}", f"See [[{link}]].")
        for index, link in enumerate([*expected_names_by_link, *unresolved_links])
    }
    parent_page = wiki.write_page("a:b:deep", "[[~er]]")

    inspector = read_sources("dokuwiki", wiki.root)
    for link, expected_name in expected_names_by_link.items():
        assert get_related_names(inspector, pages_by_link[link], "links_to") == [expected_name], link
    for link in unresolved_links:
        assert get_related_names(inspector, pages_by_link[link], "links_to") == [], link
    assert get_related_names(inspector, parent_page, "links_to") == ["a:b:deep:er"]


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("<code php>\n[[a]]\n</code> <file>[[b]]</file> <nowiki>[[c]]</nowiki> %%[[d]]%% ''[[e]]''", ["e"]),
        ("  [[a]]\r\n\t[[b]]\r\n== [[c]] ==\r\n    - [[d]]\r\n  [[e]]\r\n| [[f|F]] |", ["d", "e", "f"]),
        ("100%% <code> [[a]] {{ [[b]]", ["a", "b"]),
        ("{{rss>http://x/feed}} {{https://x/a.png}} {{tag>a}} [[b]]", ["b"]),
    ],
)
def test_verbatim_text_and_external_targets_are_ignored(text, expected_names):
    assert list(extract_targets(text)) == [WikiTarget(is_media=False, name=name) for name in expected_names]


@pytest.mark.parametrize("path", ["%E6%97%A5%E6%9C%AC%E8%AA%9E/vi%E1%BB%87t", "%k3p%kcs%rcu]/vi%61z]t", "日本語/việt"])
def test_file_name_encodings(path):
    assert decode_file_name(path) == "日本語:việt"


def test_naming_settings_are_applied(wiki, read_sources):
    settings = "<?php\n$conf['start'] = 'home';\n$conf['useslash'] = 1;\n$conf['sepchar']='-';\n"
    wiki.write_file("../conf/local.php", settings)
    wiki.write_page("a:home")
    wiki.write_page("a:café-noir")
    start_page = wiki.write_page("home", "[[a/]] [[a/Café Noir]]")
    inspector = read_sources("dokuwiki", wiki.data_directory)
    assert get_related_names(inspector, start_page, "links_to") == ["a:café-noir", "a:home"]
    assert inspector.get_field(start_page, "url") == "/doku.php?id=home /doku.php?id="


def test_media_and_namespaces(wiki, read_sources):
    text = "{{ :logo.png?200 |Logo}} [[https://example.org|{{..:Bild Ä.png}}]] {{x.pdf#page=2}}"
    page = wiki.write_page("a:b:plan", text)
    logo = wiki.write_file("media/logo.png")
    image = wiki.write_file("media/a/bild_ae.png")
    pdf = wiki.write_file("media/a/b/x.pdf")
    unused_pdf = wiki.write_file("media/unused.pdf")
    wiki.write_file("pages/a/_template.txt")
    wiki.write_file("media/.htaccess")

    inspector = read_sources("dokuwiki", wiki.root)
    assert set(inspector.decisions_by_id) == {str(path) for path in (page, logo, image, pdf, unused_pdf)}
    assert get_related_names(inspector, page, "attachments") == ["a:b:x.pdf", "a:bild_ae.png", "logo.png"]
    assert [inspector.get_field(path, "kind") for path in (page, image, pdf)] == ["page", "image", "file"]
    assert get_related_names(inspector, inspector.get_id_by_name("a:b"), "members") == ["a:b:plan", "a:b:x.pdf"]
    assert get_related_names(inspector, inspector.get_id_by_name("a"), "members") == ["a:b", "a:bild_ae.png"]


@pytest.mark.stores("sqlite")  # the test searches the database files
def test_change_logs_supply_events_and_authors(wiki, read_sources, home_directory):
    page = wiki.write_page("plan")
    change_log = "".join(
        [
            format_change(9, "C"),
            format_change(8, "e", login="Bob"),
            format_change(7, "D"),
            format_change(6, "C", login=""),
        ]
    )
    wiki.write_file("meta/plan.changes", change_log)
    wiki.write_file("meta/_dokuwiki.changes", change_log)
    wiki.write_file("meta/deleted.changes", format_change(9, "C") + format_change(7, "D"))
    logo = wiki.write_file("media/logo.png")
    wiki.write_file("media_meta/logo.png.changes", format_change(3, "C"))
    wiki.write_file("../conf/users.auth.php", "# <?php exit()?>\nanna:$2y$10$h4sh:Anna M\\: B:Anna@example.org:user\n")
    read_sources("dokuwiki", wiki.root)
    wiki.write_file("meta/plan.changes", change_log + format_change(5, "R"))

    inspector = read_sources()
    assert set(inspector.decisions_by_id) == {str(page), str(logo)}
    assert inspector.get_event_times(page, "create") == [BASE_TIME - 9 * SECONDS_PER_DAY]
    assert inspector.get_field(page, "created") == BASE_TIME - 9 * SECONDS_PER_DAY
    assert inspector.get_event_times(page, "edit") == [BASE_TIME - age_days * SECONDS_PER_DAY for age_days in (8, 6, 5)]
    assert inspector.get_event_times(logo, "create") == [BASE_TIME - 3 * SECONDS_PER_DAY]
    assert inspector.get_related_ids(page, "author") == ["anna@example.org", "bob"]
    assert inspector.get_field("anna@example.org", "name") == "Anna M: B"

    state_directory = home_directory / "state"
    assert find_traces(state_directory, "anna@example.org")
    assert not find_traces(state_directory, "198.51.100")  # the IP address
    assert not find_traces(state_directory, "h4sh")  # the password hash


@pytest.mark.parametrize(("text", "expected_edit_times"), [("four", []), ("longer", [BASE_TIME])])
def test_external_edit_is_detected_by_size(wiki, read_sources, text, expected_edit_times):
    page = wiki.write_page("plan", text)
    wiki.write_file("meta/plan.changes", format_change(9, "C", size_change=4))
    assert read_sources("dokuwiki", wiki.root).get_event_times(page, "edit") == expected_edit_times


def test_malformed_change_log_line_is_skipped(wiki, read_sources):
    page = wiki.write_page("plan")
    wiki.write_file("meta/plan.changes", format_change(9, "C") + "\0\0\0\t198.51\n" + format_change(8, "E"))
    inspector = read_sources("dokuwiki", wiki.root)
    assert "skipped 1 damaged record" in inspector.notices
    assert "line 2 of its change log" in inspector.notices
    assert inspector.get_event_times(page, "edit") == [BASE_TIME - 8 * SECONDS_PER_DAY]


def test_relations_update_when_other_pages_change(wiki, read_sources):
    cello = wiki.write_page("cello", "strings bow rosin [[drum]]")
    viola = wiki.write_page("viola", "strings bow rosin chin")
    flute = wiki.write_page("flute", "breath silver keys")
    inspector = read_sources("dokuwiki", wiki.root)
    assert inspector.get_related_ids(cello, "similar_to") == [str(viola)]
    assert inspector.get_related_ids(cello, "links_to") == []

    drum = wiki.write_page("drum", "skin sticks")
    wiki.write_page("flute", "strings bow rosin again")
    viola.unlink()
    inspector = read_sources()
    assert inspector.get_related_ids(cello, "similar_to") == [str(flute)]
    assert inspector.get_related_ids(cello, "links_to") == [str(drum)]
    assert str(viola) not in inspector.decisions_by_id


def test_neighbours_match_brute_force_search():
    rng = random.Random(0)
    letters = "abcdefghijklmnopqrst"
    vocabulary = [first + second for first in letters for second in letters]
    topic_vocabularies = [vocabulary[start : start + 60] for start in range(0, 350, 35)]  # ten, which overlap
    word_lists = [rng.choices(topic_vocabularies[index % 10], k=30) for index in range(80)]
    document_frequencies = Counter(word for word_list in word_lists for word in set(word_list))
    idf_by_word = {word: math.log((len(word_lists) + 1) / count) for word, count in document_frequencies.items()}
    vectors = [
        {word: (1 + math.log(count)) * idf_by_word[word] for word, count in Counter(word_list).items()}
        for word_list in word_lists
    ]
    expected_cosines = []
    for vector in vectors:
        cosines = [compute_cosine(vector, candidate) for candidate in vectors if candidate is not vector]
        expected_cosines += sorted(cosines, reverse=True)[:5]

    actual_cosines = [neighbour.cosine for neighbour in find_nearest_neighbours(map(" ".join, word_lists))]
    assert actual_cosines == pytest.approx(expected_cosines, abs=0.001)


def test_neighbours_of_texts_without_spaces():
    texts = ["", "東京都の天気予報", "明日の東京都の天気", "1 2 3", "größer"]
    index_pairs = [(neighbour.text_index, neighbour.neighbour_index) for neighbour in find_nearest_neighbours(texts)]
    assert index_pairs == [(1, 2), (2, 1)]


@pytest.mark.parametrize("texts", [[], ["", ""]])
def test_empty_input_has_no_neighbours(texts):
    assert list(find_nearest_neighbours(texts)) == []


def test_pages_are_never_moved(wiki, read_sources, cli, write_rules):
    page = wiki.write_page("plan")
    assert "Documents in a wiki (1) are assessed" in read_sources("dokuwiki", wiki.root).notices
    cli("plan", "--rules", write_rules(('kind == "page"', {"action": "archive"})))
    cli("apply", "--yes")
    assert page.read_text() == "text"


def test_directory_without_pages_is_rejected(cli, tmp_path):
    assert "no 'pages' or 'data/pages' directory" in cli("sources", "add", "dokuwiki", tmp_path, expect=2).stderr


def test_sample_wiki(shared_directory, read_sources):
    inspector = read_sources("dokuwiki", shared_directory / "data/formats/dokuwiki")
    start_page = inspector.get_id_by_name("start")
    assert len(inspector.decisions_by_id) == 20
    assert "damaged" not in inspector.notices
    assert inspector.get_event_times(start_page, "create") == [1472739847]
    assert "georglink" in inspector.get_related_ids(start_page, "author")
    assert sum(len(inspector.get_related_ids(page_id, "links_to")) for page_id in inspector.decisions_by_id) == 17
