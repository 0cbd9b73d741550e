-- +goose Up
ALTER TABLE peaks ADD COLUMN used INTEGER NOT NULL DEFAULT 0;
-- A row is a day by node, or a month by cluster, from its first second. The row at zero says up to when each node is charged.
CREATE TABLE spend (start INTEGER PRIMARY KEY, monthly BOOLEAN NOT NULL, body BLOB NOT NULL);
