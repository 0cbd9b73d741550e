-- +goose Up
ALTER TABLE warehouses ADD COLUMN settings BLOB NOT NULL DEFAULT x'7b7d';
-- causes has a bit for each reason for which queries waited. counted_running is running, where the source counted arrivals.
ALTER TABLE loads ADD COLUMN causes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE loads ADD COLUMN arrivals REAL NOT NULL DEFAULT 0;
ALTER TABLE loads ADD COLUMN counted_running REAL NOT NULL DEFAULT 0;
-- A decision resizes if it changed the number of groups, or would have but for observe-only.
ALTER TABLE decisions ADD COLUMN resizes BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE decisions ADD COLUMN start_trouble BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE decisions SET resizes = TRUE WHERE acts OR CAST(body AS TEXT) LIKE '%Observing only: would add%' OR CAST(body AS TEXT) LIKE '%Observing only: would drain%';
DROP INDEX decisions_warehouse;
CREATE INDEX decisions_warehouse ON decisions (warehouse, at, seq);
CREATE INDEX decisions_acts ON decisions (warehouse, at, seq) WHERE acts;
CREATE INDEX decisions_resizes ON decisions (warehouse, at, seq) WHERE resizes;
CREATE INDEX decisions_start_trouble ON decisions (warehouse, at, seq) WHERE start_trouble;
