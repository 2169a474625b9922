-- A store of format 1. Every later version must open it.
CREATE TABLE holodeck_serve_format (format_version integer NOT NULL);
INSERT INTO holodeck_serve_format VALUES (1);

CREATE TABLE holodeck_conversations (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    agent text NOT NULL,
    owner text NOT NULL,
    id text NOT NULL,
    content text,
    expires_at timestamptz NOT NULL,
    UNIQUE (agent, owner, id)
);

CREATE TABLE holodeck_turns (
    ticket bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation bigint NOT NULL REFERENCES holodeck_conversations ON DELETE CASCADE,
    alive_until timestamptz NOT NULL
);
CREATE INDEX ON holodeck_turns (conversation, ticket);

INSERT INTO holodeck_conversations (agent, owner, id, expires_at, content)
VALUES ('Shop', '', '01ARZ3NDEKTSV4RRFFQ69G5FAV', '2999-01-01', '{
  "format_version": 1, "agent_name": "Shop", "model": "openai/scripted", "spent_usd": 0.25,
  "messages": [
    {"role": "user", "text": "Look", "images": [{"media_type": "image/png",
      "data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="}]},
    {"role": "assistant", "text": "", "tool_calls": [{"id": "c1", "name": "add", "arguments": "{\"a\":2,\"b\":3}"}]},
    {"role": "tool", "call_id": "c1", "name": "add", "text": "five", "status": "ok"},
    {"role": "assistant", "text": "It is 5."}
  ]}');
