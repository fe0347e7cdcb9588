"""All SQL, one module for each table or group of queries, and the connections to Postgres."""
