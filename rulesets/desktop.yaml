name: desktop
description: Personal documents, downloads and pictures.
layer: scenario
uses: [common-labels, common-clutter, common-albums, common-budget]

params:
  cold_below: 0.12
  dormant_after: 2y
  large_from: 100MB
  large_after: 1y
  forecasts: true
  need_below: 2%
  recall_window: 90d
  unneeded_after: 1y
  pick_folders_apart: false
  archive_gold: false
  archive_albums: false
  close_people: [boss, director, legal, family, partner]
  finished: [closed, finished, done, cancelled, completed, archived]
  records: [contract, tax, certificate, identity, insurance, medical, legal, statement, invoice, secret]

rules:
  - name: records-are-never-trashed
    when: type in records or (any(part_of, type in records) and type not in ["partial-download", "temporary"])
    then: {forbid: trash}
    because: A record, such as a contract or an invoice, that may be needed years later.
  - name: mail-that-matters
    when: kind == "email" and author.role in close_people
    then: {mark: is_from_someone_close, forbid: trash}
    because: Mail from a sender with a role such as boss or family.
  - name: mailed-by-someone-close
    when: any(attached_to, is_from_someone_close)
    then: {forbid: trash}
    because: Attached to mail from a sender with a role such as boss or family.
  - name: active-projects
    when: >
      any(project, has(status) and status not in finished and not since("closed") >= 0)
      and type not in ["partial-download", "temporary"]
    then: {forbid: move}
    because: It belongs to an active project.
  - name: open-tasks
    when: >
      any(task, has(status) and status not in finished and not since("closed") >= 0)
      and type not in ["partial-download", "temporary"]
    then: {forbid: move}
    because: It belongs to an open task.
  - name: large-and-cold
    when: >
      (size >= large_from or any(attached_to, type == "video" and size >= large_from))
      and idle > large_after and reads_observed and buoyancy < cold_below
      and (category != "gold" or archive_gold)
    then: {action: archive}
    because: Large, and not used for a long time.
  - name: dormant
    when: >
      idle > dormant_after and reads_observed and buoyancy < cold_below and not any(part_of, idle <= dormant_after)
      and (category != "gold" or archive_gold)
      and (type not in ["photo", "music", "video", "book"] or archive_albums)
    then: {action: archive}
    because: Unused for years, and not in a subdirectory that is still in use.
  - name: dormant-directories
    when: >
      directory_idle > dormant_after and reads_observed and buoyancy < cold_below and (category != "gold" or archive_gold)
      and not (forecasts and need_calibrated and need(recall_window) >= need_below)
    then: {action: archive}
    priority: 30
    because: Part of a project, an application or a virtual machine in which nothing has been used for years.
  - name: long-unchanged
    when: >
      not reads_observed and buoyancy < cold_below and (category != "gold" or archive_gold)
      and all(part_of, idle > 2 * dormant_after)
      and (size >= large_from or type not in ["photo", "music", "video", "book"] or archive_albums)
    then: {action: archive}
    because: Nothing in its directory has changed for years. Its disk does not record reads.
  - name: unlikely-to-be-needed
    when: >
      forecasts and need_calibrated and need(recall_window) < need_below
      and reads_observed and idle > unneeded_after and buoyancy < cold_below
      and (pick_folders_apart or not any(part_of, idle <= unneeded_after))
      and (category != "gold" or archive_gold)
      and (type not in ["photo", "music", "video", "book"] or archive_albums)
    then: {action: archive}
    because: The risk that you would need it back is within your recall budget.
  - name: due-again
    when: forecasts and need_calibrated and has(idle) and idle > 3mo and need(90d) > 50%
    then: {forbid: move}
    because: Your usage history predicts that you will need it in the next 90 days.

tests:
  - name: the recall budget decides where there is enough history, and the idle time elsewhere
    given:
      - {id: unneeded, preservation_value: 0.5, buoyancy: 0.01, idle: 14mo, need: 1%}
      - {id: risky, preservation_value: 0.5, buoyancy: 0.01, idle: 3y, need: 5%}
      - {id: yearly, preservation_value: 0.5, buoyancy: 0.01, idle: 3y, need: 70%}
      - {id: uncalibrated, preservation_value: 0.5, buoyancy: 0.01, idle: 3y, need: 25%, need_calibrated: false}
    expect: {unneeded: {action: archive}, risky: {action: keep}, yearly: {forbid: move}, uncalibrated: {action: archive}}
  - name: an untouched contract is gold and stays
    given: [{id: lease, type: contract, preservation_value: 0.9, buoyancy: 0, idle: 5y, size: 2MB}]
    expect: {lease: {category: gold, action: keep, copies: 2, visibility: fade-out}}
  - name: a document with a keep tag is not archived
    given: [{id: kept, preservation_value: 0.5, buoyancy: 0, idle: 3y, tags: [Keep]}]
    expect: {kept: {action: keep}}
  - name: attachments from family are never trashed, and documents of active projects and open tasks never move
    given:
      - {id: aunt, kind: person, role: family}
      - {id: mail, kind: email, author: aunt, idle: 3y}
      - {id: sent, attached_to: mail, type: installer, preservation_value: 0.1, idle: 3y}
      - {id: house, kind: project, status: active}
      - {id: course, kind: project, status: closed}
      - {id: plan, project: house, buoyancy: 0, idle: 3y}
      - {id: slides, project: course, preservation_value: 0.5, buoyancy: 0, idle: 3y}
      - {id: repair, kind: task, status: open}
      - {id: quote, task: repair, buoyancy: 0, idle: 3y}
    expect: {sent: {forbid: trash}, plan: {forbid: move}, quote: {forbid: move}, slides: {action: archive}}
  - name: where reads are not observed, a whole directory must be unchanged for twice as long
    given:
      - {id: old, kind: collection}
      - {id: older, kind: collection}
      - {id: a, part_of: old, reads_observed: false, preservation_value: 0.5, buoyancy: 0, idle: 3y, size: 1GB}
      - {id: b, part_of: older, reads_observed: false, preservation_value: 0.5, buoyancy: 0, idle: 5y}
      - {id: loose, reads_observed: false, preservation_value: 0.5, buoyancy: 0, idle: 9y}
    expect: {a: {action: keep}, b: {action: archive}, loose: {action: keep}}
  - name: a file that is not self-contained stays, and subtitles follow a large video
    given:
      - {id: data, self_contained: false, clutter_confirmed: false, preservation_value: 0.5, buoyancy: 0, idle: 5y}
      - {id: film, type: video, preservation_value: 0.6, buoyancy: 0, idle: 13mo, size: 1GB}
      - {id: subtitles, attached_to: film, preservation_value: 0.5, buoyancy: 0, idle: 13mo, size: 50kB}
    expect: {data: {action: keep}, film: {action: archive}, subtitles: {action: archive}}
  - name: in a directory that is in use, only large files are archived
    given:
      - {id: busy, kind: collection, idle: 1mo}
      - {id: quiet, kind: collection, idle: 4y}
      - {id: small, part_of: busy, preservation_value: 0.5, buoyancy: 0.01, idle: 4y, size: 1MB}
      - {id: large, part_of: busy, preservation_value: 0.5, buoyancy: 0.01, idle: 4y, size: 1GB}
      - {id: report, part_of: quiet, preservation_value: 0.5, buoyancy: 0.01, idle: 4y, size: 1MB}
      - {id: photo, type: photo, part_of: quiet, preservation_value: 0.6, buoyancy: 0.01, idle: 4y, size: 3MB}
    expect: {small: {action: keep}, large: {action: archive}, report: {action: archive}, photo: {action: keep}}
  - name: a file that is not self-contained moves with a directory that is unused throughout
    given:
      - {id: dormant, self_contained: false, clutter_confirmed: false, directory_idle: 8y, preservation_value: 0.5, buoyancy: 0, idle: 8y}
      - {id: recent, self_contained: false, clutter_confirmed: false, directory_idle: 4mo, preservation_value: 0.5, buoyancy: 0, idle: 8y}
    expect: {dormant: {action: archive}, recent: {action: keep}}
