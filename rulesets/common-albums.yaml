name: common-albums
description: Never moves favourites. With condense_albums, archives all but the best photos of old albums.
layer: scenario

fields: {favourite: boolean, rating: number}

params:
  cold_below: 0.12
  favourite_from: 4   # stars
  condense_albums: false
  condense_after: 3y
  album_from: 20      # pictures

rules:
  - name: favourites
    about: image
    when: (has(favourite) and favourite) or (has(rating) and rating >= favourite_from)
    then: {category: gold, forbid: move}
    priority: 10
    because: Marked as a favourite, or rated highly.
  - name: favourite-videos
    when: type == "video" and ((has(favourite) and favourite) or (has(rating) and rating >= favourite_from))
    then: {category: gold, forbid: move}
    priority: 10
    because: Marked as a favourite, or rated highly.
  - name: old-albums
    about: collection
    when: >
      condense_albums and idle > condense_after and buoyancy < cold_below
      and count(members, kind == "image") >= album_from
    then: {action: condense}
    because: An old album. Its best photos stay, and the others move to the archive.
  - name: what-stays-in-an-album
    when: >
      condense_albums and count(part_of, count(members, kind == "image") >= album_from) > 0
      and (category == "gold" or not (has(photo_importance) or has(attached_to)))
    then: {action: keep}
    priority: 5
    because: One of the best photos of its album, or not yet analysed.

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}
  - {name: gentler-outcome, prefer: this.harm < other.harm}

tests:
  - name: a favourite video is gold and stays
    given: [{id: starred, type: video, rating: 5}, {id: plain, type: video}]
    expect: {starred: {category: gold, forbid: move}, plain: {forbid: none}}
  - name: albums are not condensed by default
    params: {album_from: 1}
    given:
      - {id: album, kind: collection, buoyancy: 0}
      - {id: plain, kind: image, part_of: album, photo_importance: 0.1, idle: 4y}
    expect: {plain: {action: keep}}
  - name: condense_albums moves neither favourites nor unanalysed photos
    params: {condense_albums: true, album_from: 2}
    given:
      - {id: album, kind: collection, buoyancy: 0}
      - {id: plain, kind: image, part_of: album, photo_importance: 0.1, idle: 4y}
      - {id: starred, kind: image, part_of: album, photo_importance: 0.1, rating: 4, idle: 4y}
      - {id: loved, kind: image, part_of: album, photo_importance: 0.1, favourite: true, idle: 4y}
      - {id: unknown, kind: image, part_of: album, idle: 4y}
    expect:
      plain: {action: condense}
      starred: {category: gold, action: keep}
      loved: {category: gold, action: keep}
      unknown: {action: keep}
