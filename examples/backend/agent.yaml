name: rule-based-shop
model:
  provider: program
  name: two-rules
  options: {command: [python3, model.py]}
instructions: {inline: Answer questions about orders.}
tools:
  - {type: mock, name: lookup_order, description: Finds an order, parameters: {order_id: {type: string}}}
mocks:
  - {tool: lookup_order, when: {order_id: A1}, returns: on its way}
test_cases:
  - name: looks an order up
    input: Where is order A1?
    expected_tools: [{name: lookup_order, args: {order_id: A1}}]
    assert: [contains: on its way]
  - name: asks when there is no id
    input: Where is my order?
    assert: [contains: Which order]
