name: desktop
description: One person's directories, with files of all types.

buoyancy:
  model: forecast
  propagation:
    damping: 0.7
    # Each weight is for activation that flows in the relation's direction: `part_of` from a file to its directory,
    # `members` from the directory to its files.
    weights:
      part_of: 1
      members: 0.6
      project: 1
      project_of: 0.8
      task: 1
      task_of: 0.9
      occasion: 1
      occasion_of: 0.7
      attached_to: 0.8
      attachments: 0.9
      author: 0.8
      authored: 0.1
      shared_with: 0.6
      received: 0.1
      links_to: 0.2
      linked_from: 0.1
      duplicate_of: 0.9
      duplicates: 0

preservation:
  default:
    sources: [traces, photos]
    weights: {investment: 1, gravity: 0.9, social_graph: 0.6, popularity: 0.5, coverage: 1, quality: 0.9}
  kinds:
    email:
      weights: {social_graph: 1}
    post:
      sources: [posts]
      weights: {gravity: 1, social_graph: 1, popularity: 1, quality: 1}
  worth:
    role: {family: 0.85, partner: 0.85, boss: 0.8, legal: 0.8, client: 0.7, friend: 0.7, newsletter: 0.25}
    tags: {keep: 0.9, important: 0.9, favourite: 0.9, favorite: 0.9, wichtig: 0.9, behalten: 0.9, favori: 0.9, garder: 0.9}

rules: [desktop]

strategies:
  conservative: {}
  balanced:
    leftovers_after: 14d
    downloads_after: 90d
    projects_after: 90d
    caches_after: 60d
    dormant_after: 1y
    large_from: 50MB
    large_after: 6mo
    unneeded_after: 6mo
    need_below: 5%
    archive_gold: true
  focused:
    in_use_for: 8d
    cold_below: 0.15
    leftovers_after: 8d
    downloads_after: 30d
    projects_after: 30d
    caches_after: 30d
    dormant_after: 6mo
    large_from: 20MB
    large_after: 3mo
    unneeded_after: 3mo
    need_below: 10%
    pick_folders_apart: true
    archive_gold: true
    archive_albums: true
    hide_cold_bronze: true
