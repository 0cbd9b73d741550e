-- +goose Up
ALTER TABLE nodes ADD COLUMN cluster_fixed INTEGER NOT NULL DEFAULT 0;
CREATE TABLE proofs (id TEXT PRIMARY KEY, used INTEGER NOT NULL);
CREATE INDEX proofs_used ON proofs (used);
