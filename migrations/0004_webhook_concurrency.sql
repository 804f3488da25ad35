-- How many requests a webhook may have open at once. Null stands for the default.
ALTER TABLE webhooks ADD COLUMN concurrency integer;
