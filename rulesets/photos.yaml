name: photos
description: A private collection of photos and videos. A picture is trashed only if an identical one is kept.
layer: scenario
uses: [common-labels, common-clutter, common-albums]

fields: {rating: number}

params:
  cold_below: 0.12
  screenshots_after: 1y
  rejects_after: 1y
  large_from: 500MB
  large_after: 2y

rules:
  - name: pictures-are-never-trashed
    when: (kind == "image" or type == "video") and not has(duplicate_of)
    then: {forbid: trash}
    because: A picture or a video that is not a duplicate.
  - name: old-screenshots
    when: type == "screenshot" and category == "bronze" and idle > screenshots_after
    then: {action: archive}
    because: An old screenshot.
  - name: rejects
    when: 0 < rating <= 1 and idle > rejects_after
    then: {action: archive}
    because: Rated one star, and not used for a long time.
  - name: large-videos
    when: >
      ((type == "video" and size >= large_from) or any(attached_to, type == "video" and size >= large_from))
      and idle > large_after and reads_observed and buoyancy < cold_below and category != "gold"
    then: {action: archive}
    because: A large video that has not been played for a long time.

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}
  - {name: gentler-outcome, prefer: this.harm < other.harm}

tests:
  - name: a favourite is gold and never moves
    given:
      - {id: starred, kind: image, type: screenshot, rating: 5, preservation_value: 0.3, idle: 5y}
      - {id: loved, type: video, favourite: true, size: 2GB, preservation_value: 0.6, buoyancy: 0, idle: 5y}
    expect: {starred: {category: gold, action: keep, copies: 2}, loved: {category: gold, action: keep}}
  - name: screenshots, rejects and large videos are archived
    given:
      - {id: shot, kind: image, type: screenshot, preservation_value: 0.3, idle: 2y}
      - {id: blurred, kind: image, rating: 1, preservation_value: 0.45, idle: 2y}
      - {id: film, type: video, size: 2GB, preservation_value: 0.6, buoyancy: 0, idle: 3y}
      - {id: plain, kind: image, preservation_value: 0.6, buoyancy: 0, idle: 9y}
    expect: {shot: {action: archive}, blurred: {action: archive}, film: {action: archive}, plain: {action: keep}}
  - name: only an identical copy is trashed
    given:
      - {id: copy, kind: image, name_says: copy, duplicate_of: original, preservation_value: 0.3, idle: 1y}
      - {id: misnamed, kind: image, type: temporary, preservation_value: 0.1, idle: 1y}
    expect: {copy: {action: trash}, misnamed: {action: keep}}
