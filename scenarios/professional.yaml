name: professional
description: One person's work documents, with the retention periods of business records.
extends: desktop

preservation:
  default:
    sources: [traces, photos]
    weights: {investment: 1, gravity: 0.7, social_graph: 0.5, popularity: 0.5, coverage: 1, quality: 1}
  worth:
    role: {boss: 0.8, director: 0.8, legal: 0.8, manager: 0.7, client: 0.75, customer: 0.75, supplier: 0.6, newsletter: 0.25}
    tags: {keep: 0.9, important: 0.9, wichtig: 0.9, behalten: 0.9, garder: 0.9}

rules: [professional, business-records]

strategies:
  conservative: {}
  balanced:
    after_closing: 6mo
    dormant_after: 3y
    unneeded_after: 18mo
    need_below: 5%
    reports_after: 90d
    leftovers_after: 14d
    downloads_after: 90d
  focused:
    in_use_for: 8d
    cold_below: 0.15
    after_closing: 90d
    dormant_after: 1y
    unneeded_after: 6mo
    need_below: 10%
    reports_after: 30d
    travel_after: 90d
    leftovers_after: 8d
    downloads_after: 30d
    trash_drafts: true
    condense_occasions: true
    hide_cold_bronze: true
