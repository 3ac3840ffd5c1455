name: publishing
description: The pages and media of a website or wiki.

buoyancy:
  propagation:
    weights: {links_to: 0.6, linked_from: 0.1, attached_to: 0.3, attachments: 0.9, part_of: 1, members: 0.3, authored: 0}

preservation:
  default:
    weights: {investment: 1, gravity: 0.7, social_graph: 0.4, popularity: 1, coverage: 1, quality: 1}

rules: [publishing]

strategies:
  conservative: {}
  balanced:
    news_after: 2y
    drafts_after: 1y
    media_after: 1y
    unread_for: 2y
    unneeded_after: 1y
    need_below: 5%
  focused:
    cold_below: 0.15
    news_after: 1y
    drafts_after: 6mo
    media_after: 6mo
    unread_for: 1y
    unneeded_after: 6mo
    need_below: 10%
    trash_drafts: true
    hide_cold_bronze: true
