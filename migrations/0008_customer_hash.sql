-- Each order lands on a random page of this index. With a hash in place of the text it has fewer
-- pages, so more of it stays in memory. Customers can share a hash, so a query compares the text too.
DROP INDEX receipts_by_customer;
CREATE INDEX receipts_by_customer ON receipts (hashtext(customer), seq) WHERE customer IS NOT NULL;
