"""Builds graphs from the active relations of a space."""

import numpy as np

from ebbtide.engine.space.columns import FloatColumn, Mask, RowIndices, convert_mask_to_rows
from ebbtide.engine.space.relations import Edges, find_component_representatives
from ebbtide.engine.space.schema import DIRECTORY_SOURCE
from ebbtide.engine.space.space import Space

CONTAINER_RELATIONS = ("part_of", "project", "task", "topic", "occasion")


def build_active_edges(space: Space, relation: str, deleted_mask: Mask, canonical_rows: RowIndices | None) -> Edges:
    """Return the active `relation` between things that are not deleted, with each pair once.

    Unless the relation is `same_as` itself, both ends of each edge are replaced by their `canonical_rows`.
    """
    relations = space.relations
    relation_code = space.relation_names.find_codes([relation.lower()])[0]
    is_active = (relations.relation == relation_code) & np.isnan(relations.until)
    if deleted_mask.any():
        is_active &= ~deleted_mask.take(relations.source) & ~deleted_mask.take(relations.target)
    indices = convert_mask_to_rows(is_active)
    edges = Edges(relations.source[indices], relations.target[indices], relations.weight[indices], len(deleted_mask))

    # An origin states each pair once, so a duplicate involves a less common origin or an end that was replaced.
    origins = relations.origin[indices]
    most_common_origin = np.bincount(origins, minlength=1).argmax()
    may_be_duplicate = origins != most_common_origin
    if relation != "same_as" and canonical_rows is not None:
        canonical_sources = canonical_rows[edges.source]
        canonical_targets = canonical_rows[edges.target]
        may_be_duplicate |= (canonical_sources != edges.source) | (canonical_targets != edges.target)
        edges = Edges(canonical_sources, canonical_targets, edges.weight, edges.node_count)
    return edges.drop_duplicates(may_be_duplicate) if may_be_duplicate.any() else edges


def find_canonical_rows(space: Space) -> RowIndices:
    """Return, for each row, the row that represents all things that are `same_as` it.

    A thing with a role is preferred, and then a thing that is not itself declared to be the same as another.
    """
    same_as_code = space.relation_names.get_or_create_code("same_as")
    relations = space.relations.select_rows(space.relations.relation == same_as_code)
    relations = relations.select_rows(np.isnan(relations.until))
    has_role = space.get_text_column("role").codes != 0
    is_alias = np.bincount(relations.source, minlength=len(space)) > 0
    priorities = np.where(has_role, 2, 0) + np.where(is_alias, 0, 1)
    return find_component_representatives(relations.source, relations.target, priorities)


def build_move_unit_edges(space: Space, present_document_mask: Mask) -> Edges:
    """Return undirected edges between the present files that a scan has assigned to one move unit."""
    relations = space.relations.select_rows(space.find_active_relation_rows("attached_to", DIRECTORY_SOURCE))
    relations = relations.select_rows(present_document_mask[relations.source] & present_document_mask[relations.target])
    return Edges.from_undirected_pairs(relations.source, relations.target, len(present_document_mask))


def propagate_to_containers(values: FloatColumn, membership_edges: list[Edges], document_mask: Mask) -> FloatColumn:
    """Raise the value of each container that is not a document to the maximum among its members, transitively."""
    members = np.concatenate([edges.source for edges in membership_edges])
    containers = np.concatenate([edges.target for edges in membership_edges])
    is_included = ~document_mask[containers]
    edges = Edges.from_unweighted_pairs(members[is_included], containers[is_included], len(document_mask))
    return edges.propagate_max(values)
