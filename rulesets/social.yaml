name: social
description: A person's own posts. Memorable posts are preserved, old reposts are hidden, and no post is trashed.
layer: scenario
uses: [common-labels]

fields: {likes: number}

params:
  well_liked_from: 50
  remarks_after: 2y
  reposts_after: 1y
  archive_remarks: false
  close_ones: [family, partner]
  milestones: [life-event]

rules:
  - name: posts-are-never-trashed
    when: kind == "post" or attached_to.kind == "post"
    then: {forbid: trash}
    because: If the social network closes, this is the only copy.
  - name: memorable-posts
    when: >
      kind == "post" and type != "repost"
      and (type in milestones or likes >= well_liked_from or (has(attachments) and shared_with.role in close_ones))
    then: {mark: is_memorable}
  - name: memorable-media
    when: any(attached_to, is_memorable)
    then: {mark: is_memorable}
  - name: memories
    when: is_memorable
    then: {category: gold}
    priority: 10
    because: A life event, a post with many likes, or pictures shared with family or a partner.
  - name: reposts
    when: type == "repost"
    then: {category: bronze}
    priority: 5
    because: A repost of someone else's post.
  - name: old-reposts
    when: type == "repost" and age > reposts_after
    then: {visibility: hide}
    priority: 10
  - name: passing-remarks
    when: archive_remarks and kind == "post" and category == "bronze" and age > remarks_after and not has(attachments)
    then: {action: archive}
    because: An old post of low value, without attachments.

meta:
  - {name: higher-priority, prefer: this.priority > other.priority}

tests:
  - name: memorable posts are preserved with their pictures
    given:
      - {id: sister, kind: person, role: family}
      - {id: wedding, kind: post, type: life-event, preservation_value: 0.5}
      - {id: popular, kind: post, likes: 120, preservation_value: 0.7}
      - {id: outing, kind: post, shared_with: sister, likes: 2, preservation_value: 0.6}
      - {id: picture, kind: image, attached_to: outing, preservation_value: 0.6}
      - {id: remark, kind: post, likes: 2, preservation_value: 0.5}
    expect:
      wedding: {category: gold}
      popular: {category: gold}
      picture: {category: gold, copies: 2}
      remark: {category: silver, copies: 0}
  - name: a repost is bronze however well it was liked
    given: [{id: repost, kind: post, type: repost, likes: 900, preservation_value: 0.85, age: 3y, idle: 3y}]
    expect: {repost: {category: bronze, visibility: hide, action: keep}}
  - name: a strategy can archive old remarks
    params: {archive_remarks: true}
    given: [{id: remark, kind: post, preservation_value: 0.3, age: 3y, idle: 3y}]
    expect: {remark: {action: archive}}
