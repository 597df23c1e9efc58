# `checkrein policy test` runs these. A change that the rules let through still waits for the customer.
- name: an order is not shown to a stranger
  on: get_order
  args: { order: 7 }
  lookups:
    order: &teapot
      { order: 7, customer: ana, item: teapot-blue, product: teapot, total: 16.63, paid_with: pm-1, status: delivered }
  expect: request_more_info

- name: it is shown to its customer
  on: get_order
  args: { order: 7 }
  run: &ana
    calls:
      - tool: authenticate
        args: { email: ana@example.com, postcode: "1011" }
        status: done
        result: { customer: ana, orders: [7] }
  lookups: { order: *teapot }
  expect: auto_approve

- name: a conversation stays with one customer
  on: authenticate
  args: { email: bo@example.com, postcode: "2022" }
  run: *ana
  expect: reject

- name: another customer's order
  on: get_order
  args: { order: 7 }
  run: *ana
  lookups: { order: { <<: *teapot, customer: bo } }
  expect: reject
  rules: [own-orders]

- name: it is too late to cancel
  on: cancel
  args: { order: 7 }
  run: *ana
  lookups: { order: *teapot }
  expect: reject
  rules: [cancel-while-pending]

- name: a return needs only the customer's yes
  on: send_back
  args: { order: 7, refund_to: pm-1 }
  run: *ana
  lookups: { order: *teapot }
  expect: human_review
  rules: []

- name: a return that is early, and to another card
  on: send_back
  args: { order: 7, refund_to: pm-2 }
  run: *ana
  lookups: { order: { <<: *teapot, status: shipped } }
  expect: reject
  rules: [once-delivered, original-payment]

- name: an exchange for another product, which is sold out
  on: exchange
  args: { order: 7, item: lamp-brass }
  run: *ana
  lookups: { order: *teapot, item: { item: lamp-brass, product: lamp, stock: 0 } }
  expect: reject
  rules: [same-product, in-stock]

- name: a return after 490 in the same day
  on: send_back
  args: { order: 7, refund_to: pm-1 }
  run: *ana
  lookups: { order: *teapot }
  quotas: { daily-refunds: 490 }
  expect: human_review
  rules: [daily-refunds]
