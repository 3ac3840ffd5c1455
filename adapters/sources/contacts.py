"""The source `contacts`: reads address books in vCard 2.1, 3 and 4, and reports people and their roles."""

import io
import quopri
import re
from collections import defaultdict
from dataclasses import dataclass

from ebbtide.adapters.sources.content_lines import convert_utf16_to_utf8, decode_text, iter_components
from ebbtide.adapters.sources.reader import Reader, Report, Unit
from ebbtide.adapters.sources.roles import match_role
from ebbtide.engine.service.sources import ScanContext

_USED_PROPERTY_LINE = re.compile(
    r"([\w-]+\.)?(FN|N|ORG|EMAIL|UID|ROLE|CATEGORIES|(X-ADDRESSBOOKSERVER-)?(KIND|MEMBER))[;:]", re.IGNORECASE
)
_IGNORED_CATEGORIES = ("", "mycontacts", "my contacts")  # address books add these automatically


@dataclass
class _Contact:
    name: str
    uid: str
    addresses: list[str]
    role: str
    categories: list[str]


class _VCard:
    """The properties of one vCard. Only the used ones are parsed, so that an invalid PHOTO does no harm."""

    def __init__(self, component: bytes) -> None:
        from vobject.base import getLogicalLines, parseLine
        from vobject.icalendar import stringToTextValues

        # Each occurrence of a property is a list of its comma-separated values. A preferred occurrence comes first.
        self._occurrences_by_name: dict[str, list[list[str]]] = {}
        # Latin-1 preserves the bytes, which are decoded later with each property's own CHARSET.
        for line, _ in getLogicalLines(io.StringIO(component.decode("latin-1")), allowQP=True):
            if not _USED_PROPERTY_LINE.match(line):
                continue
            raw_name, parameters, raw_value, _ = parseLine(line.replace("=\n", ""))
            parameter_values = {parameter[0].upper(): parameter[-1] for parameter in parameters}
            # vCard 2.1 allows a parameter value without its name, so flags are searched in both.
            parameter_tokens = {token.upper() for parameter in parameters for token in parameter}
            value_bytes = raw_value.encode("latin-1")
            if "QUOTED-PRINTABLE" in parameter_tokens:
                value_bytes = quopri.decodestring(value_bytes)
            text = decode_text(value_bytes, parameter_values.get("CHARSET", "utf-8"))
            name = raw_name.upper().removeprefix("X-ADDRESSBOOKSERVER-")
            occurrences = self._occurrences_by_name.setdefault(name, [])
            index = 0 if "PREF" in parameter_tokens else len(occurrences)
            occurrences.insert(index, stringToTextValues(text))

    def get_text(self, name: str) -> str:
        """Return the first occurrence of the property `name`, or "" if it is absent."""
        occurrences = self._occurrences_by_name.get(name)
        return ",".join(occurrences[0]).strip() if occurrences else ""

    def get_values(self, name: str) -> list[str]:
        """Return the non-blank values of all occurrences of the property `name`."""
        occurrences = self._occurrences_by_name.get(name, ())
        return [value.strip() for values in occurrences for value in values if value.strip()]

    def get_display_name(self) -> str:
        family_name, first_name, *_ = [*self.get_text("N").split(";"), ""]
        return self.get_text("FN") or f"{first_name} {family_name}".strip() or self.get_text("ORG").strip(";")


class ContactsSource(Reader):
    """Collects the cards in `read` and reports them in `finalize_report`, because groups and addresses span files."""

    endings = (".vcf", ".vcard")
    supplied_fields = ("role",)
    claim_priority = 1
    requires_full_reread = True
    backdates_first_read = True

    def __init__(self, kind: str, scan_context: ScanContext, paths: list[str]) -> None:
        super().__init__(kind, scan_context, paths)
        self._contacts: list[_Contact] = []
        self._groups_by_member: defaultdict[str, list[str]] = defaultdict(list)  # the key is a UID or an address

    def read(self, unit: Unit, report: Report) -> None:
        content = convert_utf16_to_utf8(unit.read())
        has_cards = False
        for location, component in iter_components(content, "VCARD", report):
            has_cards = True
            with report.record(location):
                self._collect_card(_VCard(component))
        if content.strip() and not has_cards and not report.skipped_record_count:
            raise ValueError("the file contains no vCard")

    def _collect_card(self, card: _VCard) -> None:
        name = card.get_display_name()
        if card.get_text("KIND").lower() == "group":
            for member in card.get_values("MEMBER"):
                self._groups_by_member[_normalize_identifier(member)].append(name)
            return
        addresses = [_normalize_identifier(address) for address in card.get_values("EMAIL") if "@" in address]
        if not name and not addresses:
            return
        # Some programs escape the commas between categories, so the values are split again.
        categories = [category.strip() for value in card.get_values("CATEGORIES") for category in value.split(",")]
        contact = _Contact(
            name=name,
            uid=_normalize_identifier(card.get_text("UID")),
            addresses=list(dict.fromkeys(addresses)),
            role=card.get_text("ROLE").lower(),
            categories=[category for category in categories if category.lower() not in _IGNORED_CATEGORIES],
        )
        self._contacts.append(contact)

    def finalize_report(self, report: Report) -> None:
        """Report a person for each address, and link the addresses of one contact with `same_as`.

        An address that differently named contacts share, such as a family's, is not linked to any of them.
        """
        names_by_address = defaultdict[str, list[set[str]]](list)
        for contact in self._contacts:
            for address in contact.addresses:
                names_by_address[address].append(set(re.findall(r"\w+", contact.name.lower())))
        for contact in self._contacts:
            groups = self._list_groups(contact)
            role = match_role([*groups, contact.role], default=contact.role)
            personal_ids = [address for address in contact.addresses if _is_one_person(names_by_address[address])]
            if not personal_ids:
                personal_ids = [f"contact:{contact.uid or contact.name}"]
            for id_ in personal_ids:
                report.thing(id_, "person", name=contact.name, role=role, tags=groups, same_as=personal_ids[0])
            for shared_address in set(contact.addresses) - set(personal_ids):
                report.thing(shared_address, "person", role=role)

    def _list_groups(self, contact: _Contact) -> list[str]:
        """Return the contact's categories, followed by the names of the group cards that list it as a member."""
        groups = list(contact.categories)
        for member in (contact.uid, *contact.addresses):
            groups += self._groups_by_member.get(member, ())
        return groups

    @classmethod
    def discover(cls) -> list[str]:
        return ["~/.contacts", "~/.local/share/contacts", "~/.local/share/kpeoplevcard", "~/contacts.vcf"]


def _normalize_identifier(uri: str) -> str:
    """Return a UID or a mail address in lower case, without its URI scheme."""
    return uri.strip().lower().removeprefix("urn:uuid:").removeprefix("mailto:")


def _is_one_person(tokenized_names: list[set[str]]) -> bool:
    """Return whether each name is a subset of the longest one, as "Lee" is of "Lee, Ann"."""
    longest_name = max(tokenized_names, key=len)
    return all(name <= longest_name for name in tokenized_names)
