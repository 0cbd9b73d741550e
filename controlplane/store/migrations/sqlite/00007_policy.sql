-- +goose Up
-- Versions are only ever added.
CREATE TABLE policies (cluster TEXT NOT NULL, version INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (cluster, version));
-- The fleet's budget has the empty cluster.
CREATE TABLE budgets (cluster TEXT PRIMARY KEY, monthly REAL NOT NULL, enforce BOOLEAN NOT NULL, at INTEGER NOT NULL, actor TEXT NOT NULL);
