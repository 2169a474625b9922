CREATE TABLE holodeck_serve_format (format_version integer NOT NULL);
INSERT INTO holodeck_serve_format VALUES (1);

CREATE TABLE holodeck_conversations (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    agent text NOT NULL,
    owner text NOT NULL,
    id text NOT NULL,
    -- JSON in the format of a saved chat; NULL until a turn is kept.
    content text,
    expires_at timestamptz NOT NULL,
    UNIQUE (agent, owner, id)
);

-- The turns that are running or waiting. A conversation belongs to its lowest ticket.
CREATE TABLE holodeck_turns (
    ticket bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    conversation bigint NOT NULL REFERENCES holodeck_conversations ON DELETE CASCADE,
    alive_until timestamptz NOT NULL
);
CREATE INDEX ON holodeck_turns (conversation, ticket);
