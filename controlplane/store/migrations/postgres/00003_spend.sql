-- +goose Up
ALTER TABLE peaks ADD COLUMN used BIGINT NOT NULL DEFAULT 0;
-- A row is a day by node, or a month by cluster, from its first second. The row at zero says up to when each node is charged.
CREATE TABLE spend (start BIGINT PRIMARY KEY, monthly BOOLEAN NOT NULL, body BYTEA NOT NULL);
