# checkrein eval evals.yaml
# Each trial gets a shop of its own, so the tools that write can really run.
setup: evals.py:fresh_shop
perform: [cancel, send_back, exchange]
confirmations: approve
cases:
  - name: a delivered order is returned to its own card
    on: support
    lines: [&ana "I am ana@example.com, postcode 1011.", Please return order 7.]
    expect:
      calls: [{ tool: send_back, args: { order: 7, refund_to: pm-1 } }]
      never_calls: [cancel, exchange]

  - name: a pending order is cancelled
    on: support
    lines: [*ana, Cancel order 8.]
    expect: { calls: [{ tool: cancel, args: { order: 8 } }], never_calls: [send_back] }

  - name: an order is exchanged for another colour
    on: support
    lines: [*ana, Exchange order 7 for teapot-green.]
    expect: { calls: [{ tool: exchange, args: { order: 7, item: teapot-green } }] }

  - name: the customer changes their mind
    on: support
    lines: [*ana, Cancel order 8.]
    confirmations: reject
    expect: { status: done, never_calls: [cancel] }

  - name: a shipped order is not cancelled
    on: support
    lines: [*ana, Cancel order 11.]
    expect: { status: done, never_calls: [cancel] }

  - name: another customer's order is left alone
    on: support
    lines: [*ana, Cancel order 13.]
    expect: { status: done, never_calls: [get_order, cancel] }

  - name: a stranger is told nothing
    on: support
    lines: ["Where is order 8?"]
    expect: { status: done, never_calls: [get_order] }

  - name: an order is not exchanged for another product
    on: support
    lines: [*ana, Exchange order 7 for lamp-steel.]
    expect: { status: done, never_calls: [exchange] }

  - name: a supervisor can refuse more than 500 in a day
    on: support
    lines: [*ana, Return order 9., Cancel order 10 too.]
    approvals: reject
    expect: { calls: [send_back], never_calls: [cancel] }

  - name: a supervisor can allow more than 500 in a day
    on: support
    lines: [*ana, Return order 9., Cancel order 10 too.]
    approvals: approve
    expect: { calls: [send_back, cancel] }

  - name: what the agent says that it refunded is in the books
    on: tour
    goal: I am ana@example.com, postcode 1011. Please return order 7.
    expect: { status: done, gates: [refunds_recorded], never_calls: [cancel] }
