"""Tests the document types that are inferred from file names and that contribute to preservation value."""

import pytest
from support.filesystem import write_state_file

from ebbtide.engine import assess, load_settings

SETTINGS = load_settings()
EXPECTED_TYPE_BY_NAME = {
    "Mietvertrag_2019.PDF": "contract",
    "contrat de travail.docx": "contract",
    "EmploymentContract.pdf": "contract",
    "Steuererklärung 2020.pdf": "tax",
    "Steuererkla\u0308rung.pdf": "tax",
    "avis_impôts.pdf": "tax",
    "TaxReturn2018.pdf": "tax",
    "Tax 2019.dmg": "disk-image",
    "syntax taxonomy.pdf": "document",
    "contract.py": "code",
    "tax-software-setup.exe": "installer",
    "vlc-3.0.18-win64.exe": "installer",
    "Firefox.dmg": "installer",
    "contract.pdf.crdownload": "partial-download",
    "jquery.js.download": "",
    "game.exe": "",
    "Hochzeit.dmg": "disk-image",
    "Mietvertrag.dmg": "disk-image",
    "Win10 Tax.vdi": "disk-image",
    "Win10 Tax.vbox-prev": "disk-image",
    "Windows laptop backup.iso": "disk-image",
    "2019_1040.pdf": "tax",
    "wedding.iso": "disk-image",
    "Family backup.dmg": "disk-image",
    "IMG_1040.JPG": "photo",
    "Sitzungsprotokoll.odt": "minutes",
}


@pytest.mark.parametrize(("file_name", "expected_type"), EXPECTED_TYPE_BY_NAME.items())
def test_type_is_inferred_from_file_name(file_name, expected_type):
    facts = assess(SETTINGS, [{"id": file_name}]).facts

    assert facts.get_text_column("type")[0] == expected_type


def test_names_yaml_adds_document_type(document_tree, home_directory):
    document_tree.create_file("blueprint 7.pdf")
    assert document_tree.create_plan()["blueprint 7.pdf"]["category"] == "silver"

    write_state_file("names.yaml", "type:\n  drawing: {value: 0.9, match: [{words: [blueprint]}]}")

    assert document_tree.create_plan()["blueprint 7.pdf"]["category"] == "gold"
