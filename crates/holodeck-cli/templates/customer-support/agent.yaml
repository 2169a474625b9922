# yaml-language-server: $schema=agent.schema.json
#:about

#:model

instructions:
  file: instructions/system-prompt.md

embedding_provider: {provider: local, name: default} # No key, and one download of 91 MB.

tools:
  - type: mock # It has no code yet, so `mocks` say what it returns.
    name: lookup_order
    description: Get the delivery status of an order
    parameters:
      order_id: {type: string}
  - type: vectorstore
    name: help
    description: The help pages about the warranty
    source: data
    top_k: 1
    #:database
  #:servers

mocks:
  - {tool: lookup_order, when: {order_id: A1042}, returns: Delivered on Friday}
  # - {tool: lookup_order, error: order not found} # This would answer for any other order.

test_cases:
  - name: knows the return period
    input: How many days do I have to return a product?
    forbidden_tools: [lookup_order]
    assert:
      - contains: 30 days

  - name: looks up an order
    input: Where is my order A1042?
    expected_tools:
      - {name: lookup_order, args: {order_id: A1042}}
    assert:
      - icontains: Friday

  - name: answers from the help pages
    input: Search the help pages for how long the warranty lasts.
    expected_tools: [help]
    assert:
      - regex: '\b18\b'
#:if compared
    ground_truth: The warranty lasts 18 months.
#:end
#:if judged
    evaluations:
      #:metrics
#:end
