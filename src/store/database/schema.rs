//! The Postgres schema that holds the tables. Queries find it through `search_path`.

use std::str::FromStr;
use std::sync::OnceLock;

use anyhow::{Context, bail, ensure};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

const NAME_BYTES_MAX: usize = 63;
const CURE: &str = "set STOCKLOCK_SCHEMA to a new schema, such as `stocklock`";

static CHOSEN: OnceLock<Schema> = OnceLock::new();

/// A name that means the same with and without quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(String);

impl FromStr for Schema {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let is_first = |c: char| c.is_ascii_lowercase() || c == '_';
        ensure!(
            name.starts_with(is_first)
                && name.chars().all(|c| is_first(c) || c.is_ascii_digit())
                && name.len() <= NAME_BYTES_MAX
                && !name.starts_with("pg_"),
            "STOCKLOCK_SCHEMA must be up to {NAME_BYTES_MAX} of the characters a-z, 0-9 and _, \
             and must not start with a digit or `pg_`"
        );
        Ok(Self(name.into()))
    }
}

impl Schema {
    /// Makes this the schema of every database that this process opens.
    pub fn choose(self) -> anyhow::Result<()> {
        ensure!(
            *CHOSEN.get_or_init(|| self.clone()) == self,
            "another schema is chosen already"
        );
        Ok(())
    }

    /// `None` stands for the connection's default schema.
    pub fn chosen() -> Option<&'static Self> {
        CHOSEN.get()
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub(super) fn quoted(&self) -> String {
        format!("\"{}\"", self.0)
    }

    async fn exists(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let query = sqlx::query_scalar("SELECT to_regnamespace($1) IS NOT NULL");
        query.bind(self.quoted()).fetch_one(db).await
    }

    /// `IF NOT EXISTS` would need the right to create schemas even when there is nothing to do.
    pub(super) async fn create_if_missing(&self, db: &mut PgConnection) -> anyhow::Result<()> {
        if !self.exists(db).await? {
            let create = AssertSqlSafe(format!("CREATE SCHEMA {}", self.quoted()));
            let created = db.execute(create).await;
            created.with_context(|| format!("cannot create the schema {}", self.0))?;
        }
        Ok(())
    }

    /// A pooler shares its backends between clients, so it does not pass on a `search_path`.
    pub(super) async fn check_in_use(&self, db: &mut PgConnection) -> anyhow::Result<()> {
        let (name, quoted) = (&self.0, self.quoted());
        ensure!(
            self.exists(db).await?,
            "there is no schema {name}: check STOCKLOCK_SCHEMA, or run `stocklock serve` first"
        );
        let (current, may_use, role): (Option<String>, bool, String) = sqlx::query_as(
            "SELECT current_schema()::text, has_schema_privilege($1, 'USAGE'), quote_ident(session_user)",
        )
        .bind(name)
        .fetch_one(db)
        .await?;
        ensure!(
            may_use,
            "{role} may not use the schema in STOCKLOCK_SCHEMA: run `ALTER SCHEMA {quoted} OWNER TO {role}`"
        );
        ensure!(
            current.as_ref() == Some(name),
            "STOCKLOCK_SCHEMA cannot be chosen through a connection pooler. Give stocklock a role \
             of its own, run `ALTER ROLE {role} SET search_path = {quoted}`, and make the pooler \
             reconnect"
        );
        Ok(())
    }
}

/// Whether stocklock's tables are in the current schema, or `None` if the search path lacks them.
pub async fn is_installed_here(db: &mut PgConnection) -> sqlx::Result<Option<bool>> {
    sqlx::query_scalar(
        "SELECT nspname = current_schema()
         FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
         JOIN pg_namespace ON pg_namespace.oid = relnamespace
         WHERE attrelid = to_regclass('installation') AND attname = 'key_secret'",
    )
    .fetch_optional(db)
    .await
}

/// Before a first start: names could clash with another application's, and whoever can read
/// `installation` can work out order ids.
pub async fn check_unused_and_private(db: &mut PgConnection) -> anyhow::Result<()> {
    let (schema, table, role): (Option<String>, Option<String>, Option<String>) = sqlx::query_as(
        "WITH here AS (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
         SELECT current_schema()::text,
            (SELECT min(relname::text) FROM pg_class JOIN here ON here.oid = relnamespace
             WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT EXISTS (
                SELECT FROM pg_depend
                WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e')),
            (SELECT min(receiver) FROM here, pg_default_acl, aclexplode(defaclacl),
                coalesce((SELECT rolname::text FROM pg_roles WHERE oid = grantee), 'public') AS receiver
             WHERE defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user
               AND grantee <> defaclrole
               AND (defaclnamespace = here.oid
                    OR defaclnamespace = 0 AND has_schema_privilege(receiver, here.oid, 'USAGE')))",
    )
    .fetch_one(db)
    .await?;
    match (schema, table, role) {
        (None, ..) => bail!("the search path has no schema that this user may use: {CURE}"),
        (Some(schema), Some(table), _) => {
            bail!("the schema {schema} has another application's tables, such as {table}: {CURE}")
        }
        (Some(schema), _, Some(role)) => bail!(
            "the default privileges of the schema {schema} would give stocklock's tables to the \
             role {role}: {CURE}"
        ),
        _ => Ok(()),
    }
}
