name: common-budget
description: The recall budget. Where there is enough history, a document that is too likely to be needed is not archived.
layer: scenario

params:
  forecasts: true
  need_below: 2%       # the accepted share of archived documents that are needed again
  recall_window: 90d   # within this period
  in_use_for: 14d

rules:
  # The priority is above that of the rules that archive, and below that of the rules that trash clutter.
  - name: over-recall-budget
    when: forecasts and need_calibrated and idle > in_use_for and need(recall_window) >= need_below
    then: {action: keep}
    priority: 1
    because: The risk that you would need it back is higher than your recall budget.

tests:
  - name: a document over the budget is kept, but rules with a higher priority may still move it
    given: [{id: likely, idle: 3y, need: 5%}]
    expect: {likely: {action: keep, forbid: none}}
