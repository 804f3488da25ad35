//! Words the error that ends a command.

/// What could not be done, then its cause, and its cure if there is a usual one.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        let text = cause.to_string();
        // Many wrappers quote their source, after words that help no user.
        parts.pop_if(|wrapper| wrapper.ends_with(&text));
        if let Some(sqlx::Error::Database(refusal)) = cause.downcast_ref() {
            let cure = cure(refusal.code().as_deref().unwrap_or_default());
            parts.push(format!("{}{cure}", refusal.message()));
            break;
        }
        if !parts.iter().any(|part| part.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

fn cure(sql_state: &str) -> &'static str {
    match sql_state {
        "3D000" => ". Create it with `createdb --owner USER NAME`",
        "28P01" => ". Check the user and password in DATABASE_URL",
        "42501" => ". Make the user in DATABASE_URL the database's owner",
        "25006" => ". DATABASE_URL must lead to a primary that takes writes",
        "42710" | "42723" | "42P07" => ". Set STOCKLOCK_SCHEMA to a new schema",
        _ => "",
    }
}
