"""Maps the resources of an RDF graph to things, and reports their fields, relations and usage events.

A resource's *category* is the value of `CATEGORIES_BY_CLASS` for its classes, or "" if none is known. A *grounding*
is PIMO's link from a concept to the resource that represents it, such as from a contract to its file.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from ebbtide.adapters.sources.rdf.graph import BLANK_NODE_PREFIX, Graph, Properties
from ebbtide.adapters.sources.rdf.terms import (
    CATEGORIES_BY_CLASS,
    DIRECTORY_REFERENCE_PREFIX,
    FAVOURITE_TAG_TERM,
    abbreviate_iri,
)
from ebbtide.adapters.sources.reference_resolver import parse_local_path
from ebbtide.adapters.sources.report import Report
from ebbtide.engine.space.schema import DOCUMENT_KINDS, THING_KINDS

_CATEGORY_RANKS = {category: rank for rank, category in enumerate(dict.fromkeys([*CATEGORIES_BY_CLASS.values(), ""]))}
_FILE_CATEGORIES = (*DOCUMENT_KINDS, "contract", "collection", "deleted")  # possible for a file or a directory
_CONTEXT_KINDS = ("project", "task", "occasion", "topic", "location")
_RELATIONS = ("author", "shared_with", "part_of", "attached_to", "links_to", "topic")
# A target that has no class gets the kind that its relation implies.
_TARGET_KINDS_BY_RELATION = {"author": "person", "shared_with": "person", "topic": "topic"}
_EXPORTED_PROPERTY_KEYS = {"exported_kind", "type", "name"}
_MAX_GROUNDING_DEPTH = 4  # a concept, its information element, its data object, and that object's URL
_MAX_CONTACT_MEDIUM_DEPTH = 2
_MAX_RATING_STARS = 5


class ThingRef(NamedTuple):
    id: str
    kind: str


# For a local path, this returns the thing that another source supplies, a `ThingRef` with an empty kind if the graph
# may create one, or None if it may not.
type PathResolver = Callable[[str], ThingRef | None]


class GraphMapper:
    """Reports one graph. The constructor merges each resource into its grounding, which modifies the graph."""

    def __init__(self, graph: Graph, resolve_path: PathResolver, report: Report) -> None:
        self._graph = graph
        self._resolve_path = resolve_path
        self._report = report
        self._get_class_category = cache(self._compute_class_category)
        self._get_local_path = cache(self._compute_local_path)
        self._things_by_resource: dict[str, ThingRef | None] = {}
        self._usage_actions: dict[tuple[str, float], str] = {}  # by thing id and time

        all_resources = graph.properties_by_resource.items()
        self._categories_by_resource = {
            resource: self._get_category(properties) for resource, properties in all_resources
        }
        self._canonical_resources = {
            resource: self._find_canonical_resource(resource)
            for resource, properties in all_resources
            if "grounding" in properties
        }
        self._merged_properties = self._merge_grounded_resources()

    def report_resources(self) -> None:
        for resource, properties in self._merged_properties.items():
            if "involves" in properties:
                self._record_event_resource(properties)
            elif self._has_only_exported_properties(properties):
                continue  # Ebbtide's own export must not revive a document that has since been removed
            elif thing := self._get_or_create_thing(resource):
                self._report_annotations(thing, properties)
                self._report_relations(thing, properties)
        for (thing_id, time), action in self._usage_actions.items():
            self._report.event(thing_id, action, time)

    def _compute_class_category(self, class_iri: str) -> str:
        terms = self._graph.find_nearest_terms(class_iri, CATEGORIES_BY_CLASS)
        return min((CATEGORIES_BY_CLASS[term] for term in terms), key=_CATEGORY_RANKS.__getitem__, default="")

    def _get_category(self, properties: Properties) -> str:
        categories = map(self._get_class_category, properties.get("type", ()))
        return min(categories, key=_CATEGORY_RANKS.__getitem__, default="")

    def _has_only_exported_properties(self, properties: Properties) -> bool:
        return (
            "exported_kind" in properties
            and properties.keys() <= _EXPORTED_PROPERTY_KEYS
            and not self._get_category(properties)
        )

    def _compute_local_path(self, resource: str) -> str | None:
        """Return the absolute path that `resource` names, or None if it is not a local file."""
        if not resource.lower().startswith("file:"):
            return None
        if resource.partition("#")[0] in self._graph.loaded_file_iris:
            return None  # a relative IRI such as <#me> resolves into the graph's own file, but does not name a file
        path = parse_local_path(resource)
        if not path or not path.startswith("/") or "\0" in path:
            return None
        return path.rstrip("/") or "/"

    def _get_merge_category(self, resource: str) -> str:
        """Return the category of `resource`, with all files and directories generalised to "file"."""
        category = self._categories_by_resource.get(resource, "")
        return "file" if category in _FILE_CATEGORIES or self._get_local_path(resource) else category

    def _find_canonical_resource(self, resource: str) -> str:
        """Follow the groundings of `resource` to the resource that represents it, preferring a local file.

        Only groundings of a compatible category count, because a project is not the file that describes it.
        """
        category = self._get_merge_category(resource)
        for _ in range(_MAX_GROUNDING_DEPTH):
            candidates = [
                grounding
                for grounding in self._graph.get_values(resource, "grounding")
                if grounding != resource and (not category or self._get_merge_category(grounding) in (category, ""))
            ]
            if self._get_local_path(resource) or not candidates:
                break
            resource = min(candidates, key=lambda candidate: (not self._get_local_path(candidate), candidate))
            category = category or self._get_merge_category(resource)
        return resource

    def _get_canonical_resource(self, resource: str) -> str:
        return self._canonical_resources.get(resource, resource)

    def _merge_grounded_resources(self) -> dict[str, Properties]:
        """Return the properties of each canonical resource, extended by those of the resources it represents."""
        merged_properties = {
            resource: properties
            for resource, properties in self._graph.properties_by_resource.items()
            if self._get_canonical_resource(resource) == resource
        }
        for resource, canonical_resource in self._canonical_resources.items():
            if canonical_resource != resource:
                canonical_properties = merged_properties.setdefault(canonical_resource, {})
                for key, values in self._graph.properties_by_resource[resource].items():
                    canonical_properties.setdefault(key, []).extend(values)
        return merged_properties

    def _get_or_create_thing(self, resource: str, implied_kind: str = "") -> ThingRef | None:
        """Return the thing for `resource`, reporting it on first use. `implied_kind` applies if it has no class."""
        resource = self._get_canonical_resource(resource)
        if resource not in self._things_by_resource or (implied_kind and not self._things_by_resource[resource]):
            self._things_by_resource[resource] = self._create_thing(resource, implied_kind)
        return self._things_by_resource[resource]

    def _create_thing(self, resource: str, implied_kind: str) -> ThingRef | None:
        """Report `resource` as a thing and return it, or return None if it does not map to one."""
        properties = self._merged_properties.get(resource, {})
        category = self._get_category(properties)
        kind = category
        document_type = None
        if category == "contract":
            kind = "file"
            document_type = "contract"
        elif category in ("", "tag"):
            kind = implied_kind

        if path := self._get_local_path(resource):
            if category == "deleted":
                return None
            thing = self._resolve_path(path)
            if not thing:
                return None
            self._report.describe(thing.id, type=document_type)
            if thing.kind:
                return thing  # another source supplies its kind, size and times
            thing = ThingRef(thing.id, _infer_file_kind(kind, properties))
            self._report.thing(thing.id, thing.kind)  # its name is derived from the path
        else:
            if kind not in THING_KINDS:
                return None
            label = _get_label(properties)
            person_id = self._merge_email_addresses(resource, properties) if kind == "person" else None
            thing_id = person_id or _derive_thing_id(resource, kind, label)
            if thing_id is None:
                return None
            thing = ThingRef(thing_id, kind)
            self._report.thing(thing.id, kind, name=label, type=document_type)

        if thing.kind != "person":
            self._report_size_and_times(thing.id, properties)
        return thing

    def _report_size_and_times(self, thing_id: str, properties: Properties) -> None:
        self._report.describe(
            thing_id,
            created=min(properties.get("created", ()), default=None),
            modified=max(properties.get("modified", ()), default=None),
            size=max(properties.get("size", ()), default=None),
        )
        for time in properties.get("accessed", ()):  # for a scanned file, the scan evaluates the atime itself
            self._record_usage(thing_id, "view", time)

    def _merge_email_addresses(self, resource: str, properties: Properties) -> str | None:
        """Return the person's alphabetically first email address, if any, and report the others as its aliases."""
        addresses = sorted(set(self._find_email_addresses(resource, properties)))
        if not addresses:
            return None
        primary_address, *aliases = addresses
        for alias in aliases:
            self._report.thing(alias, "person", same_as=primary_address)
        return primary_address

    def _find_email_addresses(self, resource: str, properties: Properties) -> Iterator[str]:
        """Yield the addresses of a contact, of its contact media, and of the contact media of its affiliations."""
        contacts = {resource, *properties.get("contact_medium", ()), *properties.get("grounding", ())}
        for _ in range(_MAX_CONTACT_MEDIUM_DEPTH):
            contacts |= {medium for contact in contacts for medium in self._graph.get_values(contact, "contact_medium")}
        for contact in contacts:
            addresses = self._graph.get_values(contact, "email_address")
            if not addresses and contact.startswith("mailto:"):
                addresses = [contact]
            for address in addresses:
                if "@" in address:
                    yield address.lower().removeprefix("mailto:")

    def _report_annotations(self, thing: ThingRef, properties: Properties) -> None:
        """Report the tags and the rating of `thing`, and record its usage times."""
        tags = list(properties.get("keyword", ()))
        for tag_resource in properties.get("tag", ()):
            if tag_thing := self._get_or_create_thing(tag_resource):
                self._report_link(thing, "links_to", tag_thing)
            elif abbreviate_iri(tag_resource) == FAVOURITE_TAG_TERM:
                self._report.describe(thing.id, favourite="true")
            elif label := _get_label(self._merged_properties.get(self._get_canonical_resource(tag_resource), {})):
                tags.append(label)
        if tags:
            self._report.tag(thing.id, tags)
        if star_count := max(properties.get("rating", ()), default=0):
            self._report.describe(thing.id, rating=f"{min(star_count, _MAX_RATING_STARS):g}")
        for action in ("view", "edit"):
            for time in properties.get(action, ()):
                self._record_usage(thing.id, action, time)

    def _report_relations(self, thing: ThingRef, properties: Properties) -> None:
        for key in (*_RELATIONS, "grounding"):
            relation = "links_to" if key == "grounding" else key  # a grounding that was not merged is a plain link
            for target_resource in properties.get(key, ()):
                target = self._get_or_create_thing(target_resource, _TARGET_KINDS_BY_RELATION.get(key, ""))
                if target and target.id != thing.id:
                    self._report_link(thing, relation, target)
        if thing.kind in _CONTEXT_KINDS:
            for directory_resource in properties.get("directory", ()):
                if path := self._get_local_path(self._get_canonical_resource(directory_resource)):
                    self._report.refer(thing.id, f"{thing.kind}_of", DIRECTORY_REFERENCE_PREFIX + path)

    def _report_link(self, source: ThingRef, relation: str, target: ThingRef) -> None:
        """Report a link. One to a project, task or other context becomes the relation named after that kind.

        A `links_to` from a context to something that it contains is reversed first.
        """
        if relation == "links_to" and source.kind in _CONTEXT_KINDS:
            is_project_item = source.kind == "project" and target.kind in ("task", "occasion")
            if target.kind not in _CONTEXT_KINDS or is_project_item:
                source, target = target, source
        if target.kind in _CONTEXT_KINDS and target.kind != source.kind:
            relation = target.kind
        elif relation in _TARGET_KINDS_BY_RELATION and target.kind != _TARGET_KINDS_BY_RELATION[relation]:
            relation = "links_to"
        self._report.link(source.id, relation, target.id)

    def _record_event_resource(self, properties: Properties) -> None:
        """Record a NUAO event as a use of each resource that it involves."""
        action = "edit" if self._get_category(properties) == "modification" else "view"
        times = properties.get("start") or properties.get("end")
        for resource in properties["involves"]:
            thing = self._get_or_create_thing(resource)
            if thing and times:
                self._record_usage(thing.id, action, times[0])

    def _record_usage(self, thing_id: str, action: str, time: float) -> None:
        """Record one action per thing and time, with an edit taking precedence.

        A resource's last event is often also stated as its last modification and as its last usage.
        """
        if self._usage_actions.get((thing_id, time)) != "edit":
            self._usage_actions[thing_id, time] = action


def _derive_thing_id(resource: str, kind: str, label: str) -> str | None:
    """Return a stable id for a resource that is not a local file, or None for an unlabelled blank node."""
    if kind == "project" and label:
        return label.lower()  # the id that tags and the context file use
    if not resource.startswith(BLANK_NODE_PREFIX):
        return resource
    if label:
        return f"{kind}:{label.lower()}"  # a blank node's own identifier changes with each parse
    return None


def _get_label(properties: Properties) -> str:
    if names := properties.get("name") or properties.get("label"):
        return str(names[0])
    return " ".join(properties[key][0] for key in ("given_name", "family_name") if key in properties)


def _infer_file_kind(declared_kind: str, properties: Properties) -> str:
    """Return `declared_kind` if it is more specific than "file", and otherwise the kind for the MIME type."""
    if declared_kind in _FILE_CATEGORIES and declared_kind != "file":
        return declared_kind
    mime_type = min(properties.get("mime_type", ()), default="")
    if mime_type == "inode/directory":
        return "collection"
    return "image" if mime_type.startswith("image/") else "file"
