name: meta
description: Resolves the conflicts that no other rule set's meta-rules resolve.
layer: scenario
meta:
  - name: narrower-layer
    prefer: this.layer > other.layer
  - name: higher-priority
    prefer: this.priority > other.priority
  - name: gentler-outcome
    prefer: this.harm < other.harm
