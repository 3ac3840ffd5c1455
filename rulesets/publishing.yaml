name: publishing
description: The pages and media of a website or wiki. Nothing that was ever published is trashed.
layer: scenario
uses: [common-labels, common-clutter, common-budget]

params:
  cold_below: 0.12
  news_after: 3y
  drafts_after: 2y
  media_after: 2y
  unread_for: 3y
  forecasts: true
  need_below: 2%
  recall_window: 90d
  unneeded_after: 18mo
  trash_drafts: false
  statements: [press-release, legal, contract]
  dated: [news, event, press-release, job]

rules:
  - name: published
    when: status == "published" or since("published") >= 0
    then: {mark: was_published}
  - name: published-media
    when: any(attached_to, was_published) or (kind != "page" and any(linked_from, was_published))
    then: {mark: was_published}
  - name: the-published-is-never-trashed
    when: was_published
    then: {forbid: trash}
    because: It was published, so others may have cited it.
  - name: official-statements
    when: type in statements and was_published
    then: {category: gold}
    priority: 10
    because: An official statement, which may be needed as evidence.
  - name: old-news
    when: kind == "page" and type in dated and age > news_after and buoyancy < cold_below
    then: {action: archive}
    because: Old news that is rarely read.
  - name: unread-pages
    when: >
      kind == "page" and buoyancy < cold_below and not has(linked_from)
      and (idle > unread_for or (forecasts and need_calibrated and need(recall_window) < need_below and idle > unneeded_after))
    then: {action: archive}
    because: Not read for a long time, and no page links to it.
  - name: unused-media
    when: kind != "page" and idle > media_after and reads_observed and not has(linked_from) and not has(attached_to)
    then: {action: archive}
    because: No page uses it.
  - name: abandoned-drafts
    when: status == "draft" and not was_published and idle > drafts_after
    then: {action: archive, visibility: hide}
    priority: 5
    because: A draft that has not been used for a long time.
  - name: worthless-drafts
    when: trash_drafts and status == "draft" and not was_published and category == "bronze" and idle > drafts_after
    then: {action: trash}
    priority: 10
    because: A draft of little value that was never published.

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}

tests:
  - name: a press release is gold, and is archived once it is old
    given:
      - {id: old, kind: page, type: press-release, status: published, preservation_value: 0.5, buoyancy: 0, age: 4y, idle: 1y}
      - {id: read, kind: page, type: press-release, status: published, preservation_value: 0.5, buoyancy: 0.4, age: 4y, idle: 1mo}
    expect: {old: {category: gold, copies: 2, action: archive}, read: {action: keep}}
  - name: a document that a recently used page links to is kept
    given:
      - {id: home, kind: page, status: published, idle: 1d, links_to: [news, logo]}
      - {id: news, kind: page, type: news, buoyancy: 0.1, age: 5y, idle: 4y}
      - {id: logo, kind: image, type: temporary, preservation_value: 0.1, idle: 4y}
      - {id: orphan, kind: page, buoyancy: 0, idle: 4y}
      - {id: upload, kind: image, idle: 4y}
    expect: {news: {action: keep}, logo: {action: keep}, orphan: {action: archive}, upload: {action: archive}}
  - name: a draft that was once published is never trashed
    params: {trash_drafts: true}
    now: 2027-01-01
    given:
      - {id: never, kind: page, status: draft, preservation_value: 0.3, idle: 3y}
      - {id: fair, kind: page, status: draft, preservation_value: 0.5, idle: 3y}
      - {id: withdrawn, kind: page, status: draft, preservation_value: 0.3, idle: 3y}
    events: [{time: 2020-01-01, resource: withdrawn, action: published}]
    expect: {never: {action: trash}, fair: {action: archive, visibility: hide}, withdrawn: {action: keep}}
