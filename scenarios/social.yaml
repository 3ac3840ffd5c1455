name: social
description: A person's own posts on social networks.

buoyancy:
  model: habit
  habit: {echo: 0.8}   # the buoyancy of a post decays faster than that of other documents
  propagation:
    weights: {attachments: 0.9, attached_to: 0.5, authored: 0, received: 0}

preservation:
  default:
    sources: [traces, posts]
  kinds:
    post:
      sources: [posts]
  worth:
    role: {family: 0.85, partner: 0.85, friend: 0.7}

rules: [social]

strategies:
  conservative:
    silver_copies: 1
  balanced:
    reposts_after: 6mo
    archive_remarks: true
  focused:
    bronze_below: 0.55
    reposts_after: 30d
    remarks_after: 1y
    archive_remarks: true
    hide_cold_bronze: true
