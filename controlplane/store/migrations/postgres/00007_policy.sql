-- +goose Up
-- Versions are only ever added.
CREATE TABLE policies (cluster TEXT NOT NULL, version BIGINT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (cluster, version));
-- The fleet's budget has the empty cluster.
CREATE TABLE budgets (cluster TEXT PRIMARY KEY, monthly DOUBLE PRECISION NOT NULL, enforce BOOLEAN NOT NULL, at BIGINT NOT NULL, actor TEXT NOT NULL);
