name: business-records
description: Retention periods of business records, and their disposal when a period ends.
layer: legal

# These are common periods, not legal advice. Set those of your country in your own rule set, with `layer: legal`:
#   override: {books_for: 7y}
params:
  books_for: 10y          # from the end of the year of the document
  contracts_for: 10y      # from the end of the year in which the contract ended
  letters_for: 6y         # from the end of the year of the letter
  applications_for: 6mo   # from the day on which the vacancy was closed
  record_copies: 2
  propose_disposal: false
  books: [invoice, statement, tax]
  plainly_books: ["*invoice*", "*rechnung*", "*facture*", "*bank?statement*", "*kontoauszug*"]
  correspondents: [client, customer, supplier]

fields: {ended: date}

rules:
  - name: books
    when: type in books and now <= end_of_year(created) + books_for
    then: {forbid: trash, copies: record_copies}
    because: An accounting record within its retention period.
  - name: contracts
    when: type == "contract" and not (has(ended) and now > end_of_year(ended) + contracts_for)
    then: {forbid: trash, copies: record_copies}
    because: A contract that is in force or within its retention period.
  - name: letters
    when: >
      kind == "email" and (author.role in correspondents or shared_with.role in correspondents)
      and now <= end_of_year(created) + letters_for
    then: {mark: is_current_letter}
  - name: enclosures
    when: any(attached_to, is_current_letter)
    then: {mark: is_current_letter}
  - name: correspondence
    when: is_current_letter
    then: {forbid: trash}
    because: Correspondence with a client or a supplier, within its retention period.

  # The type of a file on disk is inferred from its name or content: enough to retain it, but not to trash it.
  - name: books-expire
    when: type in books and now > end_of_year(created) + books_for and (not has(path) or name like plainly_books)
    then: {mark: overdue}
  - name: contracts-expire
    when: type == "contract" and now > end_of_year(ended) + contracts_for
    then: {mark: overdue}
  - name: applications-expire
    when: type == "application" and all(task, since("closed") > applications_for)
    then: {mark: overdue}
  - name: disposal
    when: propose_disposal and overdue
    then: {action: trash}
    because: Its retention period has ended.

tests:
  - name: an invoice is kept to the last day of the tenth year after its own
    params: {propose_disposal: true}
    now: 2026-12-31T23:00:00Z
    given:
      - {id: in-time, type: invoice, created: 2016-01-01}
      - {id: expired, type: invoice, created: 2015-12-31}
      - {id: undated, type: invoice}
      - {id: guessed, type: invoice, created: 2010-01-01, path: /papers/Lifetime warranty.pdf}
    expect:
      in-time: {action: keep, copies: 2}
      expired: {action: trash, copies: 0}
      undated: {action: keep}
      guessed: {action: keep}
  - name: the period of a contract begins when it ends
    params: {propose_disposal: true}
    now: 2027-01-01
    given:
      - {id: running, type: contract, created: 1999-05-01}
      - {id: ended, type: contract, created: 1999-05-01, ended: 2017-03-31}
      - {id: expired, type: contract, created: 1999-05-01, ended: 2016-03-31}
    expect: {running: {action: keep, copies: 2}, ended: {action: keep}, expired: {action: trash}}
  - name: an application expires after the vacancy closes, unless a longer period applies
    params: {propose_disposal: true}
    now: 2027-01-01
    given:
      - {id: agency, kind: person, role: supplier}
      - {id: letter, kind: email, author: agency, created: 2026-01-10}
      - {id: direct, type: application, task: vacancy, created: 2026-01-10}
      - {id: enclosed, type: application, task: vacancy, created: 2015-01-10, attached_to: letter}
    events: [{time: 2026-03-01, resource: vacancy, action: closed}]
    expect: {direct: {action: trash}, enclosed: {action: keep}}
  - name: by default, an expired record is only reported
    now: 2027-01-01
    given: [{id: expired, type: invoice, created: 2010-01-01}]
    expect: {expired: {action: keep, mark: overdue}}
