name: professional
description: One person's work documents, with their projects, tasks, meetings and colleagues.
layer: scenario
uses: [common-labels, common-clutter, common-albums, common-budget]

params:
  cold_below: 0.12
  after_closing: 1y
  dormant_after: 5y
  forecasts: true
  need_below: 2%
  recall_window: 90d
  unneeded_after: 30mo
  reports_to_keep: 3
  reports_after: 180d
  travel_after: 1y
  trash_drafts: false
  condense_occasions: false
  superiors: [boss, director, legal]
  finished: [closed, finished, done, cancelled, completed, archived]
  of_lasting_value: [contract, legal, minutes]
  passing_topics: ["*travel*", "*trip*", "*catering*"]

rules:
  # Projects and tasks
  - name: running-projects
    about: project
    when: (has(status) and status not in finished and not since("closed") >= 0) or since("reopened") < since("closed")
    then: {mark: is_running}
  - name: open-tasks
    about: task
    when: (has(status) and status not in finished and not since("closed") >= 0) or since("reopened") < since("closed")
    then: {mark: is_running}
  - name: finished-projects
    about: project
    when: >
      not is_running
      and (since("closed") > after_closing or (status in finished and not since("closed") >= 0 and idle > after_closing))
    then: {mark: is_over}
  - name: current-collections
    about: collection
    when: project.is_running or task.is_running
    then: {forbid: move}
    because: It belongs to an active project or an open task.
  - name: current-work
    when: task.is_running or (project.is_running and not is_superseded)
    then: {forbid: move}
    because: It belongs to an active project or an open task.
  - name: closed-projects
    when: all(project, is_over) and buoyancy < cold_below
    then: {action: archive}
    because: All of its projects are closed.
  - name: closed-project-files
    about: collection
    when: all(project, is_over) and buoyancy < cold_below
    then: {action: archive}
    because: A collection whose projects are all closed is archived as a whole.

  # Records of the work
  - name: evidence-of-decisions
    when: type in of_lasting_value and status != "draft" and name_says not in ["draft", "copy"]
    then: {category: gold}
    priority: 10
    because: It records what was agreed or decided.
  - name: deliverables
    when: has(project) and (status == "final" or name_says == "final")
    then: {category: gold}
    priority: 10
    because: The final result of a project.
  - name: gold-is-never-trashed
    when: category == "gold"
    then: {forbid: trash}
  - name: from-superiors
    when: (kind == "email" and author.role in superiors) or any(attached_to, is_from_above)
    then: {mark: is_from_above}
  - name: instructions-are-never-trashed
    when: is_from_above
    then: {forbid: trash}
    because: Mail from a superior, or an attachment to such mail.
  - name: shared-is-never-trashed
    when: has(shared_with) and kind != "email"
    then: {forbid: trash}
    because: It is shared, so others may rely on it.

  # Outdated documents
  - name: earlier-issues
    when: type == "report" and has(name_series) and rank(modified, name_series) > reports_to_keep
    then: {mark: is_superseded}
  - name: superseded-reports
    when: is_superseded and idle > reports_after
    then: {action: archive}
    because: Newer issues of this report exist.
  - name: superseded-drafts
    when: >
      trash_drafts and (status == "draft" or name_says == "draft") and all(project, is_over)
      and rank(modified, name_series) > 1 and buoyancy < cold_below
    then: {action: trash}
    priority: 10
    because: A draft with a later version, from a closed project.
  - name: travel-arrangements
    when: all(topic, id like passing_topics or name like passing_topics) and idle > travel_after
    then: {action: archive}
    because: Arrangements for a past trip or event.
  - name: albums-of-past-occasions
    about: collection
    when: >
      condense_occasions and any(occasion, has(location)) and all(members, kind == "image")
      and idle > after_closing
    then: {action: condense}
    because: An album of a past occasion. Its best photos stay, and the others move to the archive.
  - name: dormant
    when: >
      reads_observed and buoyancy < cold_below
      and ((idle > dormant_after and not any(part_of, idle <= dormant_after))
        or (forecasts and need_calibrated and need(recall_window) < need_below
          and idle > unneeded_after and not any(part_of, idle <= unneeded_after)))
    then: {action: archive}
    because: Unused for years or within your recall budget, and not in a collection that is still in use.
  - name: dormant-directories
    when: >
      directory_idle > dormant_after and reads_observed and buoyancy < cold_below
      and not (forecasts and need_calibrated and need(recall_window) >= need_below)
    then: {action: archive}
    priority: 30
    because: Part of a project, an application or a virtual machine in which nothing has been used for years.
  - name: long-unchanged
    when: not reads_observed and buoyancy < cold_below and all(part_of, idle > 2 * dormant_after)
    then: {action: archive}
    because: Nothing in its collection has changed for years. Its disk does not record reads.

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}
  - {name: gentler-outcome, prefer: this.harm < other.harm}

tests:
  - name: a file that is not self-contained moves with a directory that is unused throughout
    given:
      - {id: dormant, self_contained: false, clutter_confirmed: false, directory_idle: 8y, preservation_value: 0.5, buoyancy: 0, idle: 8y}
      - {id: recent, self_contained: false, clutter_confirmed: false, directory_idle: 4mo, preservation_value: 0.5, buoyancy: 0, idle: 8y}
    expect: {dormant: {action: archive}, recent: {action: keep}}
  - name: where reads are not observed, a whole collection must be unchanged for twice as long
    params: {dormant_after: 2y}
    given:
      - {id: old, kind: collection}
      - {id: older, kind: collection}
      - {id: a, part_of: old, reads_observed: false, preservation_value: 0.5, buoyancy: 0, idle: 3y}
      - {id: b, part_of: older, reads_observed: false, preservation_value: 0.5, buoyancy: 0, idle: 5y}
    expect: {a: {action: keep}, b: {action: archive}}
  - name: a closed project is archived, with all that is filed under it
    now: 2027-01-01
    given:
      - {id: old, kind: project, status: active}
      - {id: older, kind: project, status: closed, idle: 2y}
      - {id: new, kind: project, status: active}
      - {id: file, kind: collection, project: old, buoyancy: 0}
      - {id: filed, part_of: file, idle: 1y}
      - {id: plan, project: [old, older], buoyancy: 0, idle: 1y}
      - {id: reused, project: [old, new], buoyancy: 0, idle: 4y}
      - {id: revived, project: again, buoyancy: 0, idle: 4y}
    events:
      - {time: 2025-06-30, resource: old, action: closed}
      - {time: 2024-06-30, resource: again, action: closed}
      - {time: 2026-06-30, resource: again, action: reopened}
    expect: {filed: {action: archive}, plan: {action: archive}, reused: {action: keep}, revived: {action: keep}}
  - name: the documents of an open task and of its collection are never moved
    given:
      - {id: audit, kind: task, status: open}
      - {id: papers, kind: collection, task: audit}
      - {id: filed, part_of: papers, type: temporary, preservation_value: 0.1, idle: 4y}
      - {id: loose, task: audit, buoyancy: 0, idle: 6y}
      - {id: other, buoyancy: 0, idle: 6y}
    expect: {filed: {action: keep}, loose: {action: keep}, other: {action: archive}}
  - name: decisions and results are gold
    given:
      - {id: minutes, type: minutes, preservation_value: 0.6}
      - {id: draft, type: minutes, status: draft, preservation_value: 0.5}
      - {id: result, project: atlas, status: final, preservation_value: 0.6}
    expect: {minutes: {category: gold, copies: 2}, draft: {category: silver}, result: {category: gold}}
  - name: what a superior sent or a colleague shares is never trashed
    given:
      - {id: director, kind: person, role: director}
      - {id: mail, kind: email, author: director}
      - {id: sent, attached_to: mail, type: installer, preservation_value: 0.1, idle: 1y}
      - {id: shared, shared_with: director, type: installer, preservation_value: 0.1, idle: 1y}
      - {id: own, type: installer, preservation_value: 0.1, idle: 1y}
    expect: {sent: {action: keep}, shared: {action: keep}, own: {action: trash}}
  - name: the newest three of each report stay
    now: 2027-01-01
    given:
      - {id: q1, type: report, name: Sales report Q1 2025.pdf, modified: 2025-04-01}
      - {id: q2, type: report, name: Sales report Q2 2025.pdf, modified: 2025-07-01}
      - {id: q3, type: report, name: Sales report Q3 2025.pdf, modified: 2025-10-01}
      - {id: q4, type: report, name: Sales report Q4 2025.pdf, modified: 2026-01-01}
      - {id: other, type: report, name: Audit report 2024.pdf, modified: 2025-01-01}
    expect: {q1: {action: archive}, q2: {action: keep}, other: {action: keep}}
  - name: travel documents are archived after a year
    given:
      - {id: ticket, topic: business-trip, idle: 2y}
      - {id: lecture, topic: [business-trip, research], idle: 2y}
    expect: {ticket: {action: archive}, lecture: {action: keep}}
  - name: a strategy can trash old drafts and condense albums
    params: {trash_drafts: true, condense_occasions: true}
    now: 2027-01-01
    given:
      - {id: old, kind: project, status: closed}
      - {id: first, name: Offer draft 1.odt, status: draft, project: old, buoyancy: 0, modified: 2024-01-01}
      - {id: last, name: Offer draft 2.odt, status: draft, project: old, buoyancy: 0, modified: 2024-02-01}
      - {id: kick-off, kind: occasion, location: lisbon}
      - {id: album, kind: collection, occasion: kick-off}
      - {id: picture, kind: image, part_of: album, idle: 2y}
    expect: {first: {action: trash}, last: {action: archive}, picture: {action: condense}}
