# yaml-language-server: $schema=agent.schema.json
#:about

#:model

instructions:
  file: instructions/system-prompt.md

embedding_provider: {provider: local, name: default} # No key, and one download of 91 MB.

tools:
  - type: vectorstore
    name: papers
    description: Research papers and the findings of studies
    source: data # The two studies in it are made up. Put your own documents there.
    top_k: 1
    #:database
  #:servers

test_cases:
  - name: finds the study of bees
    input: Search the papers for how many species the bee study counted.
    expected_tools: [papers]
    assert:
      - regex: '\b42\b'

  - name: finds the study of glaciers
    input: Search the papers for how fast the glacier retreats.
    expected_tools: [papers]
    assert:
      - regex: '\b17\b'
#:if compared
    ground_truth: The ice retreats by 17 metres a year.
#:end
#:if judged
    evaluations:
      #:metrics
#:end
