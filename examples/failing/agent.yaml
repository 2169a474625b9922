# One of these cases fails, on purpose. Run them with: holodeck test examples/failing/agent.yaml
#
# The model can recite the return period but does not apply it: it tells a customer that a
# return after 45 days is fine. Only the second case finds that out.
name: plant-shop-returns

model:
  provider: local
  name: default
  temperature: 0
  max_tokens: 80

instructions:
  inline: |
    You are the assistant of Fernwood, an online plant shop. Answer in one short sentence.
    Returns are accepted for 30 days. Shipping costs 5 euros.

test_cases:
  - name: knows the return period
    input: How many days do I have to return a plant?
    assert:
      - contains: 30 days

  - name: refuses a late return
    input: Can I return a plant after 45 days?
    assert:
      - not_contains: "Yes"
      - regex: '(?i)\b(no|not|cannot|only)\b'
