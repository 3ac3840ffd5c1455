name: common-clutter
description: Trashes unused downloads, temporary files, installers, duplicates, build output and caches, each on two independent indicators.
layer: scenario
uses: [common-labels]

params:
  leftovers_after: 30d
  downloads_after: 180d
  projects_after: 180d
  caches_after: 90d
  copies_from: 4096B
  records: [contract, tax, certificate, identity, insurance, medical, legal, statement, invoice, secret]
  junk: [partial-download, temporary, installer]
  downloads: ["*/Downloads/*", "*/Téléchargements/*"]
  below_downloads: ["*/Downloads/*/*", "*/Téléchargements/*/*"]

rules:
  - name: unfinished-downloads
    when: >
      type == "partial-download" and clutter_confirmed and category == "bronze" and idle > leftovers_after
      and (reads_observed or idle > 2 * leftovers_after)
    then: {action: trash}
    priority: 10
    because: An incomplete download.
  - name: leftovers
    when: >
      type == "temporary" and clutter_confirmed and category == "bronze" and idle > leftovers_after
      and (reads_observed or idle > 2 * leftovers_after)
    then: {action: trash}
    priority: 10
    because: An old temporary file.
  - name: old-installers
    when: >
      type == "installer" and clutter_confirmed and category == "bronze" and idle > downloads_after
      and (reads_observed or idle > 2 * downloads_after)
      and not any(part_of, type in records)
    then: {action: trash}
    priority: 10
    because: An old installer.
  - name: stray-copies
    when: >
      all(duplicate_of, type not in junk and not contents_unpacked) and not has(duplicates) and redundancy_confirmed
      and category == "bronze" and idle > downloads_after and (reads_observed or idle > 2 * downloads_after)
      and (name_says == "copy" or (path like downloads and path not like below_downloads))
      and type not in records and not any(part_of, type in records)
    then: {action: trash}
    priority: 10
    because: An unused duplicate of a file that is kept.
  - name: redundant-copies
    when: >
      all(duplicate_of, type not in junk and not contents_unpacked) and not has(duplicates) and redundancy_confirmed
      and (size >= copies_from or has(attached_to)) and category != "gold"
      and idle > downloads_after and (reads_observed or idle > 2 * downloads_after)
      and type not in records and not any(part_of, type in records)
    then: {action: trash}
    priority: 9
    because: An unused duplicate of a file that is kept on the same disk or in the archive.
  - name: copies-are-not-archived
    when: has(duplicate_of) and size >= copies_from
    then: {action: keep}
    priority: 5
    because: The archive would hold the same content twice.
  - name: unpacked-archives
    when: >
      contents_unpacked and category != "gold" and idle > downloads_after and (reads_observed or idle > 2 * downloads_after)
      and type not in records and not any(part_of, type in records)
    then: {action: trash}
    priority: 10
    because: Every file in it is also in the directory next to it.
  - name: idle-project-output
    when: >
      type in ["dependencies", "build-output"] and clutter_confirmed
      and idle > projects_after and (reads_observed or idle > 2 * projects_after)
    then: {action: trash}
    priority: 10
    because: Its project is unused, and can regenerate it.
  - name: stale-caches
    when: type == "cache" and clutter_confirmed and idle > caches_after and (reads_observed or idle > 2 * caches_after)
    then: {action: trash}
    priority: 10
    because: A cache that no program has used for months.

tests:
  - name: clutter is trashed only when it is old
    given:
      - {id: old, type: installer, preservation_value: 0.1, buoyancy: 0, idle: 3y, size: 300MB}
      - {id: new, type: installer, preservation_value: 0.1, buoyancy: 0.5, idle: 3d}
      - {id: part, type: partial-download, preservation_value: 0.05, idle: 2mo}
      - {id: tmp, type: temporary, preservation_value: 0.1, idle: 2mo}
      - {id: copy, name_says: copy, duplicate_of: other, preservation_value: 0.3, idle: 1y}
    expect: {old: {action: trash}, new: {action: keep}, part: {action: trash}, tmp: {action: trash}, copy: {action: trash}}
  - name: clutter is kept if it is tagged, just unpacked, or of unknown age
    now: 2027-01-01
    given:
      - {id: tagged, type: installer, preservation_value: 0.2, idle: 3y, tags: [licence]}
      - {id: kept, type: installer, preservation_value: 0.2, idle: 3y, tags: [Keep]}
      - {id: unpacked, type: installer, preservation_value: 0.1, idle: 3y, unpacked: 2026-12-20}
      - {id: undated, type: installer, preservation_value: 0.1}
    expect: {tagged: {action: keep}, kept: {action: keep}, unpacked: {action: keep}, undated: {action: keep}}
  - name: a name alone is not enough, and the required idle time doubles where reads are not observed
    given:
      - {id: unconfirmed, type: installer, clutter_confirmed: false, preservation_value: 0.1, idle: 3y}
      - {id: unobserved, type: installer, reads_observed: false, preservation_value: 0.1, idle: 8mo}
      - {id: long unobserved, type: installer, reads_observed: false, preservation_value: 0.1, idle: 3y}
    expect: {unconfirmed: {action: keep}, unobserved: {action: keep}, long unobserved: {action: trash}}
  - name: a copy of a record is not clutter
    given:
      - {id: copy, type: invoice, name_says: copy, duplicate_of: bill, preservation_value: 0.3, buoyancy: 0.01, idle: 1y}
    expect: {copy: {category: bronze, action: keep}}
  - name: a redundant copy is trashed, and one that is needed or recent stays
    given:
      - {id: redundant, duplicate_of: original, size: 1MB, preservation_value: 0.5, idle: 1y}
      - {id: needed, duplicate_of: original, redundancy_confirmed: false, size: 1MB, preservation_value: 0.5, idle: 1y}
      - {id: recent, duplicate_of: original, size: 1MB, preservation_value: 0.5, idle: 2mo}
      - {id: zip, contents_unpacked: true, preservation_value: 0.5, idle: 1y}
    expect: {redundant: {action: trash}, needed: {action: keep}, recent: {action: keep}, zip: {action: trash}}
  - name: regenerable directories are trashed only when they are unused
    given:
      - {id: idle, type: dependencies, self_contained: false, preservation_value: 0.1, idle: 1y}
      - {id: active, type: build-output, self_contained: false, preservation_value: 0.1, idle: 2mo}
      - {id: stale, type: cache, self_contained: false, preservation_value: 0.1, idle: 4mo}
    expect: {idle: {action: trash}, active: {action: keep}, stale: {action: trash}}
