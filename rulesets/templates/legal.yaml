name: $NAME
layer: $LAYER
description: Name the law or agreement that this rule set implements.

params:
  keep_for: 10y

rules:
  # `forbid` also applies if the date is missing, and no other rule or label can override it.
  - name: keep-invoices
    when: type == "invoice" and now <= end_of_year(created) + keep_for
    then: {forbid: trash, copies: 2}
    because: An invoice within its retention period.
  # 'ebbtide status' lists the documents that have this mark.
  - name: invoices-expire
    when: type == "invoice" and now > end_of_year(created) + keep_for
    then: {mark: overdue}

tests:
  - name: the period ends with the tenth year
    now: 2027-01-01
    given:
      - {id: in-time, type: invoice, created: 2017-01-01}
      - {id: expired, type: invoice, created: 2016-12-31}
    expect:
      in-time: {forbid: trash, copies: 2}
      expired: {forbid: none, mark: overdue}
