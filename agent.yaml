# A shop assistant and its tests. Run them with: holodeck test agent.yaml
name: plant-shop
description: Answers questions about returns, shipping and orders.

model:
  provider: local # A small model in this process: no key, and one download of 724 MB.
  name: default
  temperature: 0
  max_tokens: 80

instructions:
  inline: |
    You are the assistant of Fernwood, an online plant shop. Answer in one short sentence.
    Returns are accepted for 30 days. Shipping costs 5 euros.

tools:
  - type: mock # It has no code: each case says what it returns.
    name: lookup_order
    description: Get the delivery status of an order
    parameters:
      order_id: {type: string}

test_cases:
  - name: knows the return period
    input: How many days do I have to return a plant?
    forbidden_tools: [lookup_order]
    assert:
      - contains: 30 days

  - name: knows the price of shipping
    input: How much is shipping?
    forbidden_tools: [lookup_order]
    assert:
      - regex: '\b5 euros'

  - name: looks up an order
    input: Where is my order A1042?
    mocks:
      - {tool: lookup_order, when: {order_id: A1042}, returns: Delivered on Friday}
    expected_tools:
      - {name: lookup_order, args: {order_id: A1042}}
    assert:
      - icontains: delivered on Friday
      - max_tool_calls: 1

  - name: admits that an order is unknown
    input: What is the status of order B77?
    mocks:
      - {tool: lookup_order, error: order not found}
    expected_tools:
      - {name: lookup_order, args: {order_id: B77}}
    assert:
      - icontains: not found
      - not_contains: shipped
