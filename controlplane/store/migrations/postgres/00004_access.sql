-- +goose Up
-- A JSON list. An empty one means the whole fleet.
ALTER TABLE tokens ADD COLUMN clusters TEXT NOT NULL DEFAULT '[]';
ALTER TABLE tokens ADD COLUMN used BIGINT;
-- A login has a token, or else a person as JSON.
ALTER TABLE sessions ADD COLUMN person TEXT NOT NULL DEFAULT '';
