-- +goose Up
-- A cluster's command is a row for each of its nodes, all with one batch. Both columns are empty for a command to one node.
ALTER TABLE commands ADD COLUMN batch TEXT NOT NULL DEFAULT '';
ALTER TABLE commands ADD COLUMN cluster TEXT NOT NULL DEFAULT '';
CREATE INDEX commands_batch ON commands (batch, state, heard);
