//! Single cells, as people and spreadsheets write them. What could mean two things is refused.

use chrono::DateTime;
use serde::Serialize;

use crate::domain::{CountedAt, Draw, Multiple, Sku, Time, Total, to_json};

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet that expects another separator starts a cell after each of these.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', '"', ' '])
        .starts_with(FORMULA_STARTS)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
pub fn guard(text: &str) -> String {
    let parts = text.split_inclusive(CELL_BREAKS);
    parts
        .flat_map(|part| [if looks_like_formula(part) { "'" } else { "" }, part])
        .collect()
}

pub fn unguard(cell: &str) -> String {
    let parts = cell.trim().split_inclusive(CELL_BREAKS);
    parts
        .map(|part| {
            let guarded = part
                .strip_prefix('\'')
                .filter(|text| looks_like_formula(text));
            guarded.unwrap_or(part)
        })
        .collect()
}

pub fn text(cell: &str) -> Result<String, String> {
    Ok(unguard(cell))
}

/// Another system's file may have versions of its own, such as `v2`, which say nothing here.
pub fn version(cell: &str) -> Result<Option<i64>, String> {
    // A spreadsheet may have grouped the digits, and a version has no decimals.
    let is_mark = |c: char| c.is_whitespace() || matches!(c, ',' | '.' | '\'' | '’');
    let plain = formatted_number(cell.trim()).ok();
    Ok(plain.or_else(|| cell.replace(is_mark, "").parse().ok()))
}

pub fn number<T: TryFrom<i64, Error = String>>(cell: &str) -> Result<Option<T>, String> {
    let cell = cell.trim();
    if cell.is_empty() {
        return Ok(None);
    }
    let number = cell.parse().or_else(|_| formatted_number(cell))?;
    T::try_from(number)
        .map(Some)
        .map_err(|why| format!("is {number}, and {why}"))
}

/// A number of units, unless the cell says that there is none.
pub fn units(cell: &str) -> Result<Option<Total>, String> {
    if cell.trim().eq_ignore_ascii_case("not stocked") {
        return Ok(None);
    }
    number(cell.trim_start().trim_start_matches('\''))
}

/// Reads `1 200`, `1'200`, `1,200,000`, `1.200,00` and `12.0`.
fn formatted_number(cell: &str) -> Result<i64, String> {
    let not_whole = || format!("{cell:?} is not a whole number");
    if is_rounded_number(cell) {
        return Err(format!(
            "{cell:?} may have been rounded: write all its digits"
        ));
    }
    let mut whole = cell;
    if let Some((before, after)) = cell.rsplit_once(['.', ',']) {
        let mark = &cell[before.len()..=before.len()];
        let three_digits = |text: &str| text.len() == 3 && text.bytes().all(|b| b.is_ascii_digit());
        let is_one_group = before.parse::<u16>().is_ok_and(|n| (1..1000).contains(&n));
        if is_one_group && three_digits(after) {
            return Err(format!(
                "{cell:?} is ambiguous, as {mark:?} may mark thousands or decimals: write it without"
            ));
        }
        if !before.contains(mark) {
            whole = Some(before)
                .filter(|_| after.bytes().all(|b| b == b'0'))
                .ok_or_else(not_whole)?;
        }
    }
    let mut groups = whole.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let first = groups.next().unwrap_or_default();
    if !groups
        .clone()
        .all(|group| group.len() == 3 && first.len() <= 3)
    {
        return Err(not_whole());
    }
    groups
        .fold(first.to_owned(), |digits, group| digits + group)
        .parse()
        .map_err(|_| not_whole())
}

/// Whether `text` is what a spreadsheet makes of a long number, such as `4.00638E+12`.
pub fn is_rounded_number(text: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let parts = text
        .split_once("E+")
        .filter(|(_, exponent)| digits(exponent));
    parts.is_some_and(|(mantissa, _)| mantissa.splitn(2, ['.', ',']).all(digits))
}

pub fn flag(cell: &str) -> Result<Option<bool>, String> {
    match cell.trim().to_lowercase().as_str() {
        "" => Ok(None),
        "true" | "yes" | "y" | "1" | "wahr" | "vrai" | "verdadero" => Ok(Some(true)),
        "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" => Ok(Some(false)),
        _ => Err(format!("{cell:?} is neither true nor false")),
    }
}

pub fn time(cell: &str) -> Result<Option<Time>, String> {
    let cell = cell.trim();
    if cell.is_empty() {
        return Ok(None);
    }
    let spelled = cell.replacen('T', " ", usize::from(cell.get(10..11) == Some("T")));
    let spelled = spelled.replace('/', "-").replace("UTC", "Z");
    let formats = ["%Y-%m-%d %H:%M:%S%.f %#z", "%Y-%m-%d %H:%M %#z"];
    let year_first = spelled.find('-') == Some(4);
    match formats
        .iter()
        .find_map(|format| DateTime::parse_from_str(&spelled, format).ok())
    {
        Some(time) if year_first => Time::parse(&time.to_rfc3339()).map(Some),
        _ => {
            let cause = if year_first {
                "it needs a time and a time zone"
            } else {
                "it must start with the year, and name a time zone"
            };
            Err(format!(
                "{cell:?} is ambiguous: {cause}, as in 2030-05-01 19:00+02:00"
            ))
        }
    }
}

pub fn counted_at(cell: &str) -> Result<Option<CountedAt>, String> {
    if cell.trim().eq_ignore_ascii_case("now") {
        return Ok(Some(CountedAt::Now));
    }
    Ok(time(cell)?.map(CountedAt::Time))
}

pub fn list<T: Serialize>(items: &[T]) -> String {
    let json = items.first().map(|_| guard(&to_json(&items)));
    json.unwrap_or_default()
}

/// The JSON list of the API, or just the name of one member.
pub fn members(cell: &str) -> Result<Vec<Sku>, String> {
    match unguard(cell).as_str() {
        "" => Ok(Vec::new()),
        list if list.starts_with('[') => serde_json::from_str(list)
            .map_err(|error| format!(r#"must be a list like ["mug@berlin","mug@paris"]: {error}"#)),
        member => Ok(vec![Sku::new(member)?]),
    }
}

/// The JSON list of the API, or just the name of one pool.
pub fn draws(cell: &str) -> Result<Vec<Draw>, String> {
    match unguard(cell).as_str() {
        "" => Ok(Vec::new()),
        list if list.starts_with(['[', '{']) => serde_json::from_str(list).map_err(|error| {
            format!(r#"must be a SKU, or a list like [{{"sku":"hall","quantity":1}}]: {error}"#)
        }),
        pool => Ok(vec![Draw {
            sku: Sku::new(pool)?,
            quantity: Multiple::ONE,
        }]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_only_when_they_have_one_meaning() {
        let read = |cell| number::<Total>(cell).map(|total| total.map(Total::get));
        for cell in [
            " 1200 ", "1 200", "1'200", "1200.0", "1200,00", "1,200.00", "1.200,00", "1200.000",
            "01200",
        ] {
            assert_eq!(read(cell), Ok(Some(1200)), "{cell}");
        }
        assert_eq!(read("1,200,000"), Ok(Some(1_200_000)));
        for cell in ["1,200", "1.000", "+100,000"] {
            assert!(read(cell).unwrap_err().contains("ambiguous"), "{cell}");
        }
        for cell in [
            "12.5", "1,20,0", "1e3", "12 34", "-1", "ten", ".", "1200,500", "é.0",
        ] {
            assert!(read(cell).is_err(), "{cell}");
        }
    }

    #[test]
    fn times_need_a_zone_and_the_year_first() {
        let expected = Ok(Time::parse("2030-05-01T17:00:00Z").ok());
        for cell in [
            "2030-05-01T17:00:00Z",
            "2030-05-01 19:00+02:00",
            "2030/05/01 17:00:00 UTC",
            "2030-05-01 19:00:00 +0200",
        ] {
            assert_eq!(time(cell), expected, "{cell}");
        }
        for cell in [
            "01/05/2030 17:00Z",
            "01/05/30 17:00Z",
            "2030-05-01 17:00",
            "2030-05-01",
            "47604",
        ] {
            assert!(time(cell).unwrap_err().contains("ambiguous"), "{cell}");
        }
    }

    #[test]
    fn guarded_text_comes_back_as_it_was() {
        for text in ["=1+1", "'=1+1", "a; @x", "-5", "'plain", "a\n\n\"=1", "''+"] {
            let cell = guard(text);
            let runs = |part: &str| {
                part.trim_start_matches([' ', '"'])
                    .starts_with(FORMULA_STARTS)
            };
            assert!(!cell.split(CELL_BREAKS).any(runs), "{cell}");
            assert_eq!(unguard(&cell), text);
        }
    }
}
