-- PostgreSQL's image runs this once, on an empty volume. Each service gets a database that the other cannot open.
\set gitea_password `cat /run/secrets/gitea_database_password`
CREATE ROLE gitea LOGIN PASSWORD :'gitea_password';
CREATE DATABASE gitea OWNER gitea;

\set hopgate_password `cat /run/secrets/hopgate_database_password`
CREATE ROLE hopgate LOGIN PASSWORD :'hopgate_password';
CREATE DATABASE hopgate OWNER hopgate;

REVOKE ALL ON DATABASE gitea, hopgate FROM PUBLIC;

-- hopgate searches its memory with pgvector, which only a superuser may add.
\connect hopgate
CREATE EXTENSION vector;
