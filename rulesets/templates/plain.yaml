name: $NAME
layer: $LAYER
description: Describe the purpose of this rule set.

# To change the scenario's rules without copying them ('ebbtide rules show' lists them):
# override: {downloads_after: 1y}
# disable: [old-installers]

params:
  unused_for: 2y

rules:
  - name: archive-large-and-unused
    when: size > 1GB and idle > unused_for
    then: {action: archive}
    because: Large, and not used for a long time.
  - name: spare-signed-documents
    when: name like "*signed*"
    then: {forbid: trash}
    because: A signed document cannot be recreated.

# If two of these rules conflict, the first meta-rule that prefers one of them decides.
meta:
  - {name: higher-priority, prefer: this.priority > other.priority}
  - {name: gentler-outcome, prefer: this.harm < other.harm}

tests:
  - name: only a file that is both large and unused is archived
    given:
      - {id: film, name: film.mkv, size: 4GB, idle: 3y}
      - {id: recent, name: new.mkv, size: 4GB, idle: 1mo}
      - {id: lease, name: lease signed.pdf, size: 2MB, idle: 3y}
    expect:
      film: {action: archive}
      recent: {action: keep}
      lease: {action: keep, forbid: trash}
