name: photos
description: A private collection of photos and videos.
extends: desktop

preservation:
  default:
    sources: [traces, photos]
    weights: {investment: 1, gravity: 0.9, social_graph: 1, popularity: 0.8, coverage: 1, quality: 1.2}
  worth:
    role: {family: 0.85, partner: 0.85, friend: 0.7}
    tags: {keep: 0.9, favourite: 0.9, favorite: 0.9, behalten: 0.9, favori: 0.9, garder: 0.9}

rules: [photos]

# A photo cannot be taken again, so even silver gets a copy. No strategy condenses albums; to enable that, put
# `override: {condense_albums: true}` in your own rule set.
strategies:
  conservative:
    silver_copies: 1
  balanced:
    silver_copies: 1
    screenshots_after: 6mo
    rejects_after: 6mo
    large_from: 250MB
    large_after: 1y
    downloads_after: 90d
  focused:
    silver_copies: 1
    cold_below: 0.15
    screenshots_after: 30d
    rejects_after: 30d
    large_from: 100MB
    large_after: 6mo
    downloads_after: 30d
    condense_after: 1y
    hide_cold_bronze: true
