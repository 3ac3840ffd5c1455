"""Maps the classes and predicates of NEPOMUK, PIMO and Tracker to Ebbtide's vocabulary.

A *term* is an abbreviated IRI, such as "nie:title".
"""

import re

EBBTIDE_NAMESPACE = "urn:ebbtide:"
TRACKER_NAMESPACES = ("http://tracker.api.gnome.org/ontology/", "http://www.tracker-project.org/")
FAVOURITE_TAG_TERM = "nao:predefined-tag-favorite"
DIRECTORY_REFERENCE_PREFIX = "below:"  # starts a stored reference to all documents under a directory

_DESKTOP_ONTOLOGY_IRI = re.compile(
    r"http://(?:www\.semanticdesktop\.org|tracker\.api\.gnome\.org|www\.tracker-project\.org)/.*/(\w+)#(.+)"
)
_PREFIXES_BY_NAMESPACE = {
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf:",
    "http://www.w3.org/2000/01/rdf-schema#": "rdfs:",
    EBBTIDE_NAMESPACE: "ebbtide:",
}


def _index_by_term(**terms_by_key: str) -> dict[str, str]:
    """Map each of the whitespace-separated terms in an argument to the name of that argument."""
    return {term: key for key, terms in terms_by_key.items() for term in terms.split()}


# A resource with several classes gets the category that is listed first. "contract" is a type of file, and the last
# four categories are not kinds of things.
CATEGORIES_BY_CLASS = _index_by_term(
    person="pimo:Person pimo:Organization pimo:Agent nco:Contact nco:PersonContact nco:OrganizationContact nao:Party",
    project="pimo:Project",
    task="pimo:Task ncal:Todo",
    occasion="pimo:Event pimo:SocialEvent pimo:Meeting ncal:Event",
    location="pimo:Location pimo:Building pimo:City pimo:Country pimo:Room pimo:State",
    collection="pimo:Collection pimo:PersonGroup nfo:Folder nfo:MediaList nmm:MusicAlbum nmo:Mailbox",
    email="nmo:Email nmo:Message",
    image="nfo:Image nfo:RasterImage nfo:VectorImage nmm:Photo",
    post="pimo:BlogPost mfo:FeedMessage",
    page="pimo:Note nfo:Note nfo:Website",
    contract="pimo:Contract",
    file="""pimo:Document nfo:FileDataObject nfo:RemoteDataObject nfo:Attachment nfo:Document nfo:TextDocument
        nfo:PlainTextDocument nfo:PaginatedTextDocument nfo:HtmlDocument nfo:SourceCode nfo:Spreadsheet
        nfo:Presentation nfo:MindMap nfo:EBook nfo:Archive nfo:Audio nfo:Video nmm:MusicPiece nmm:Video""",
    topic="pimo:Topic",
    tag="nao:Tag pimo:Tag",
    modification="nuao:ModificationEvent",
    event="nuao:Event nuao:DesktopEvent nuao:UsageEvent",
    deleted="nfo:DeletedResource",
)

# These tables map predicates with literal objects to the keys of a resource's `Properties`.
TEXT_PREDICATES = _index_by_term(
    name="nao:prefLabel pimo:tagLabel nie:title nco:fullname nmo:messageSubject ncal:summary",
    label="rdfs:label nfo:fileName",
    given_name="nco:nameGiven",
    family_name="nco:nameFamily",
    email_address="nco:emailAddress",
    keyword="nie:keyword",
    mime_type="nie:mimeType",
    exported_kind="ebbtide:kind",
)
NUMBER_PREDICATES = _index_by_term(size="nfo:fileSize nie:byteSize", rating="nao:numericRating")
TIME_PREDICATES = _index_by_term(
    created="nie:contentCreated nfo:fileCreated nie:created nao:created nmo:sentDate pimo:dtstart",
    modified="nie:contentLastModified nfo:fileLastModified nie:lastModified nao:lastModified pimo:dtend",
    accessed="nfo:fileLastAccessed",
    view="nuao:firstUsage nuao:lastUsage nuao:firstEvent nuao:lastEvent nie:contentAccessed",
    edit="nuao:firstModification nuao:lastModification",
    start="nuao:start",
    end="nuao:end",
)
# The objects of these predicates are resources. A key that is the name of a relation becomes that relation.
LINK_PREDICATES = _index_by_term(
    type="rdf:type",
    supertype="rdfs:subClassOf rdfs:subPropertyOf",
    grounding="pimo:groundingOccurrence nie:isStoredAs nie:url",
    directory="pimo:hasFolder",
    contact_medium="nco:hasEmailAddress nco:hasContactMedium nco:hasAffiliation",
    involves="nuao:involves",
    tag="nao:hasTag pimo:hasTag",
    topic="nao:hasTopic pimo:hasTopic",
    author="nao:creator nao:contributor pimo:creator nco:creator nco:contributor nmo:from nmo:emailFrom",
    shared_with="pimo:attendee nmo:to nmo:cc nmo:emailTo nmo:emailCc",
    part_of="""pimo:partOf pimo:superTopic pimo:locatedWithin nie:isPartOf nie:isLogicalPartOf nfo:belongsToContainer
        nmm:musicAlbum""",
    links_to="""nao:isRelated pimo:isRelated pimo:hasLocation pimo:occurrence pimo:referencingOccurrence nie:relatedTo
        nie:links nie:depends""",
)
# These predicates state the same links in the opposite direction, from the object to the subject.
INVERSE_LINK_PREDICATES = _index_by_term(
    grounding="nie:interpretedAs",
    tag="nao:isTagFor pimo:isTagFor",
    topic="nao:isTopicOf pimo:isTopicOf",
    shared_with="pimo:attends",
    part_of="pimo:hasPart pimo:subTopic pimo:containsLocation nie:hasPart nie:hasLogicalPart",
    attached_to="nmo:hasAttachment",
    links_to="pimo:isLocationOf",
)


def abbreviate_iri(iri: str) -> str:
    """Return the term for `iri`, which is the same in NEPOMUK's and Tracker's namespaces, or else `iri` unchanged."""
    if match := _DESKTOP_ONTOLOGY_IRI.fullmatch(iri):
        return f"{match[1]}:{match[2]}"
    for namespace, prefix in _PREFIXES_BY_NAMESPACE.items():
        if iri.startswith(namespace):
            return prefix + iri.removeprefix(namespace)
    return iri
