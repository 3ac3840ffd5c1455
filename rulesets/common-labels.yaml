name: common-labels
description: The rules for categories, copies and visibility, and the protections, that all scenarios share.
layer: scenario

# These are the values of the conservative strategy. Each scenario defines the other strategies.
params:
  gold_from: 0.8
  bronze_below: 0.4
  gold_copies: 2
  silver_copies: 0
  copies_of_records: 1
  preserved_types: [contract, tax, legal, certificate, identity, insurance, medical, statement, invoice, cv, minutes, thesis, secret]
  in_use_for: 14d
  linked_for: 90d
  fade_after: 180d
  cold_below: 0.12
  hide_cold_bronze: false
  keep_tags: [keep, important, favourite, favorite, wichtig, behalten, favori, garder]

rules:
  - name: gold
    when: preservation_value >= gold_from
    then: {category: gold}
  - name: silver
    when: bronze_below <= preservation_value < gold_from
    then: {category: silver}
  - name: bronze
    when: preservation_value < bronze_below
    then: {category: bronze}
  - name: copies-of-gold
    when: category == "gold"
    then: {copies: gold_copies}
  - name: copies-of-gold-posts-media
    when: any(attached_to, kind == "post" and category == "gold")
    then: {copies: gold_copies}
  - name: copies-of-silver
    when: silver_copies > 0 and category == "silver"
    then: {copies: silver_copies}
  - name: copies-of-records
    when: type in preserved_types
    then: {copies: copies_of_records}
    because: Every record gets a verified copy.
  - name: copies-of-unreadable-documents
    when: content_status in ["needs-ocr", "failed"]
    then: {copies: copies_of_records}
    because: It is a scan, or is encrypted or damaged, so it may be a record.

  # Protections
  - name: in-use
    when: idle < in_use_for
    then: {forbid: move}
    because: Used recently.
  - name: still-linked
    when: any(linked_from, idle < linked_for) or any(attached_to, idle < linked_for)
    then: {forbid: move}
    because: A recently used note, page or message links to it or has it attached.
  - name: just-unpacked
    when: has(unpacked) and now - unpacked < 90d
    then: {forbid: move}
    because: Recently copied or extracted with files that all have the same date, so its real age is unknown.
  - name: tagged-to-keep
    when: tags like keep_tags
    then: {forbid: move}
    because: It has a tag such as "keep" or "important".
  - name: tagged-files-are-never-trashed
    when: has(tags)
    then: {forbid: trash}
    because: It has a tag.
  # This proposes keep and has no `forbid`, so that a rule in a narrower layer can still move these files.
  - name: dependent-files
    when: not self_contained and not clutter_confirmed
    then: {action: keep}
    priority: 20
    because: A program or another file may need it.

  # Visibility
  - name: working-on-it
    when: events("edit", in_use_for) + events("view", in_use_for) >= 3 and category != "bronze"
    then: {visibility: pin}
    because: Used several times recently.
  - name: back-in-view
    when: idle > fade_after and buoyancy >= 0.25
    then: {visibility: fade-in}
    because: It was used often in the past, or a related document is in use.
  - name: fading
    when: idle > fade_after and buoyancy < cold_below
    then: {visibility: fade-out}
  - name: out-of-sight
    when: hide_cold_bronze and category == "bronze" and idle > fade_after and buoyancy < cold_below
    then: {visibility: hide}
    priority: 10

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}
  - {name: gentler-outcome, prefer: this.harm < other.harm}

tests:
  - name: every record gets a copy, and so does a document that may be one
    given:
      - {id: bill, type: invoice, preservation_value: 0.68}
      - {id: scan, type: document, content_status: needs-ocr, preservation_value: 0.5}
      - {id: handbook, type: manual, content_status: read, preservation_value: 0.5}
    expect: {bill: {category: silver, copies: 1}, scan: {copies: 1}, handbook: {copies: 0}}
  - name: value decides the category, and gold gets copies
    given:
      - {id: high, preservation_value: 0.8, buoyancy: 0, idle: 5y}
      - {id: middle, preservation_value: 0.4}
      - {id: low, preservation_value: 0.39}
    expect:
      high: {category: gold, copies: 2, visibility: fade-out}
      middle: {category: silver, copies: 0}
      low: {category: bronze}
  - name: a gold post is preserved with its media
    given: [{id: post, kind: post, preservation_value: 0.9}, {id: clip, attached_to: post, preservation_value: 0.5}]
    expect: {clip: {category: silver, copies: 2}}
  - name: a document in active use is pinned, and a related one fades in
    now: 2027-01-10
    given: [{id: thesis, preservation_value: 0.6}, {id: source, preservation_value: 0.5, buoyancy: 0.3, idle: 1y}]
    events:
      - {time: 2027-01-07, resource: thesis, action: edit}
      - {time: 2027-01-08, resource: thesis, action: edit}
      - {time: 2027-01-09, resource: thesis, action: view}
    expect: {thesis: {visibility: pin}, source: {visibility: fade-in}}
  - name: tagged and recently unpacked files are protected
    now: 2027-01-01
    given:
      - {id: kept, tags: [Keep], idle: 5y}
      - {id: tagged, tags: [licence], idle: 5y}
      - {id: unpacked, unpacked: 2026-12-20, idle: 5y}
      - {id: plain, idle: 5y}
    expect: {kept: {forbid: move}, tagged: {forbid: trash}, unpacked: {forbid: move}, plain: {forbid: none}}
  - name: a file that is not self-contained stays, but other layers may still move it
    given: [{id: data, self_contained: false, clutter_confirmed: false, idle: 5y}]
    expect: {data: {action: keep, forbid: none}}
  - name: a file that a recently used note links to is never moved
    given:
      - {id: note, idle: 2mo, links_to: paper}
      - {id: old note, idle: 1y, links_to: other}
      - {id: paper, idle: 5y}
      - {id: other, idle: 5y}
    expect: {paper: {forbid: move}, other: {forbid: none}}
  - name: a strategy can hide unused bronze documents and copy silver ones
    params: {hide_cold_bronze: true, silver_copies: 1}
    given:
      - {id: low, preservation_value: 0.2, buoyancy: 0, idle: 1y}
      - {id: middle, preservation_value: 0.5, buoyancy: 0, idle: 1y}
    expect: {low: {visibility: hide}, middle: {visibility: fade-out, copies: 1}}
