//! Finds the header of a file, and decides which column each heading is.

use csv::StringRecord;

use super::Options;
use super::columns::{COLUMNS, Column, ON_HAND, SKU, TOTAL};
use super::headings::{Heading, Quantity};
use super::records::Records;
use super::report::{Renamed, shorten};
use crate::domain::{Code, Problem};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const HEADER_ROW_MAX: usize = 50;
/// As many as a spreadsheet has.
const COLUMNS_MAX: usize = 16_384;

pub struct Layout {
    pub header: StringRecord,
    /// Each column that is read, with its position. `on_hand` can be here twice, with the position
    /// of the new figures first.
    pub columns: Vec<(&'static Column, usize)>,
}

/// A column that the user has given a heading, or none.
type Named = (&'static Column, Option<(Heading, String)>);

fn invalid<T>(detail: String) -> Result<T, Problem> {
    Err(Code::InvalidRequest.because(detail))
}

fn how_to_name(column: &str) -> String {
    format!("name it with --column {column}=HEADING, or ?column={column}:HEADING")
}

fn list<'a>(headings: impl IntoIterator<Item = &'a str>) -> String {
    let headings = headings.into_iter().map(str::trim);
    let filled = headings.filter(|heading| !heading.is_empty()).take(100);
    let quoted: Vec<_> = filled.map(|it| format!("{:?}", shorten(it))).collect();
    quoted.join(", ")
}

fn parse_named(options: &Options) -> Result<Vec<Named>, Problem> {
    let mut named: Vec<Named> = Vec::new();
    for pair in &options.column {
        let found = pair.split_once([':', '=']).and_then(|(name, heading)| {
            let column = Heading::new(name).column().filter(|it| it.read.is_some())?;
            Some((column, heading.trim()))
        });
        let Some((column, text)) = found else {
            let names = COLUMNS
                .iter()
                .filter(|it| it.read.is_some())
                .map(|it| it.name);
            return invalid(format!(
                "column: {pair:?} must be like on_hand:HEADING, and start with one of {}",
                list(names)
            ));
        };
        if named.iter().any(|(other, _)| other.name == column.name) {
            return invalid(format!("column: {} is named twice", column.name));
        }
        let heading = (!text.is_empty()).then(|| (Heading::new(text), text.to_owned()));
        named.push((column, heading));
    }
    Ok(named)
}

/// The row and separator that give the most known headings, one of them the SKU.
fn find_header<'a>(text: &'a str, named: &[Named]) -> Result<(Records<'a>, StringRecord), Problem> {
    let mut best: Option<(usize, u8, usize)> = None;
    let (mut widest, mut too_long) = (StringRecord::new(), None);
    let filled = |record: &StringRecord| record.iter().filter(|it| !it.trim().is_empty()).count();
    for separator in SEPARATORS {
        let mut records = Records::new(text.as_bytes(), separator);
        let mut record = StringRecord::new();
        for above in 0..HEADER_ROW_MAX {
            match records.next(&mut record) {
                Ok(Some(_)) => {}
                outcome => {
                    too_long = too_long.or(outcome.err());
                    break;
                }
            }
            let headings = record.iter().take(COLUMNS_MAX).map(Heading::new);
            let known: Vec<&str> = headings.filter_map(|it| meaning(&it, named)).collect();
            let is_better = best.is_none_or(|(most, ..)| known.len() > most);
            if known.contains(&SKU) && filled(&record) > 1 && is_better {
                best = Some((known.len(), separator, above));
                if known.len() > 1 {
                    break;
                }
            }
            if filled(&record) > filled(&widest) {
                widest.clone_from(&record);
            }
        }
    }
    let Some((_, separator, above)) = best else {
        let (sku, headings) = (how_to_name(SKU), list(&widest));
        return Err(too_long.unwrap_or_else(|| Code::InvalidRequest.because(format!(
            "no header row: the file needs a column for the SKU, and another such as on_hand. It has [{headings}]. If one of these is the SKU, {sku}"
        ))));
    };
    let mut records = Records::new(text.as_bytes(), separator);
    let mut header = StringRecord::new();
    for _ in 0..=above {
        records.next(&mut header)?;
    }
    if header.len() > COLUMNS_MAX {
        let detail = format!("a file may have at most {COLUMNS_MAX} columns");
        return Err(Code::TooLarge.because(detail));
    }
    Ok((records, header))
}

/// The column that a heading could be, before it is compared with the other headings.
fn meaning(heading: &Heading, named: &[Named]) -> Option<&'static str> {
    let is_it = |(_, given): &&Named| given.as_ref().is_some_and(|(it, _)| it == heading);
    let column = named.iter().find(is_it).map(|(column, _)| *column);
    (column.or_else(|| heading.column()).map(|it| it.name))
        .or_else(|| heading.alias_of())
        .or_else(|| heading.quantity().map(|_| ON_HAND))
}

impl Layout {
    /// Also returns the records below the header.
    pub fn find<'a>(text: &'a str, options: &Options) -> Result<(Self, Records<'a>), Problem> {
        let named = parse_named(options)?;
        let (records, header) = find_header(text, &named)?;
        let headings: Vec<Heading> = header.iter().map(Heading::new).collect();
        let mut layout = Self {
            header,
            columns: Vec::new(),
        };
        for (column, given) in &named {
            if let Some((heading, text)) = given {
                let mut found = layout.free(&headings, |it| it == heading);
                if found.iter().any(|at| layout.heading(*at) == text) {
                    found.retain(|at| layout.heading(*at) == text);
                }
                if !layout.assign(column, &found)? {
                    return invalid(format!(
                        "column: no heading {text:?} is left for {}. The file has [{}]",
                        column.name,
                        list(&layout.header)
                    ));
                }
            }
        }
        // A user who names `on_hand` does not mean a `Total` beside it.
        let names_counts = layout.has(ON_HAND);
        let is_open = |name| {
            named.iter().all(|(column, _)| column.name != name) && !(names_counts && name == TOTAL)
        };
        let mut open = COLUMNS
            .iter()
            .filter(|it| it.read.is_some() && is_open(it.name));
        for column in open.clone().filter(|it| it.name != ON_HAND) {
            let is_own = |it: &Heading| it.column().is_some_and(|it| it.name == column.name);
            let is_other = |it: &Heading| it.alias_of() == Some(column.name);
            if !layout.assign(column, &layout.free(&headings, is_own))? {
                layout.assign(column, &layout.free(&headings, is_other))?;
            }
        }
        if let Some(column) = open.find(|it| it.name == ON_HAND) {
            layout.assign_on_hand(column, &headings)?;
        }
        layout.check(&headings, options)?;
        Ok((layout, records))
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|(column, _)| column.name == name)
    }

    pub fn is_count_file(&self) -> bool {
        self.has(ON_HAND) && !self.has(TOTAL)
    }

    fn heading(&self, position: usize) -> &str {
        self.header.get(position).unwrap_or_default().trim()
    }

    /// The positions of the headings that match, and that are not read yet.
    fn free(&self, headings: &[Heading], matches: impl Fn(&Heading) -> bool) -> Vec<usize> {
        let is_free = |at: &usize| self.columns.iter().all(|(_, used)| used != at);
        let found = (0..headings.len()).filter(|at| matches(&headings[*at]));
        found.filter(is_free).collect()
    }

    /// Tells whether there was a position to read the column from.
    fn assign(&mut self, column: &'static Column, found: &[usize]) -> Result<bool, Problem> {
        match found {
            [] => return Ok(false),
            [position] => self.columns.push((column, *position)),
            _ => {
                return invalid(format!(
                    "each of [{}] could be the column {}: keep one, or {}",
                    list(found.iter().map(|at| self.heading(*at))),
                    column.name,
                    how_to_name(column.name)
                ));
            }
        }
        Ok(true)
    }

    fn assign_on_hand(
        &mut self,
        column: &'static Column,
        headings: &[Heading],
    ) -> Result<(), Problem> {
        let mut found = self.free(headings, |it| it.quantity().is_some());
        let quantity = |at: usize| headings[at].quantity();
        let says_on_hand = |at: &usize| quantity(*at).is_some_and(|it| it.says_on_hand);
        if self.has(TOTAL) {
            // Beside `total`, only the column's own name asks for a count.
            found.retain(|at| self.heading(*at).eq_ignore_ascii_case(ON_HAND));
        } else if found.iter().any(says_on_hand) {
            found.retain(says_on_hand);
        }
        if let [first, second] = found[..]
            && let (Some(one), Some(other)) = (quantity(first), quantity(second))
            && is_pair(&one, &other)
        {
            let new = found.remove(usize::from(other.is_new));
            self.assign(column, &[new])?;
        }
        self.assign(column, &found).map(drop)
    }

    fn check(&self, headings: &[Heading], options: &Options) -> Result<(), Problem> {
        let all = list(&self.header);
        if !self.has(SKU) {
            return invalid(format!("none of [{all}] is the SKU: {}", how_to_name(SKU)));
        }
        if options.counted_at.is_some() && !self.has(ON_HAND) {
            return invalid(format!(
                "counted_at: none of [{all}] is read as on_hand: {}",
                how_to_name(ON_HAND)
            ));
        }
        let has_named = |name| headings.contains(&Heading::new(name));
        let mut unknown = self.free(headings, |it| it.column().is_none());
        unknown.retain(|at| !self.heading(*at).is_empty());
        // Outside an export, `available` is probably meant to set the stock.
        let may_hide_quantity =
            !unknown.is_empty() || (has_named("available") && !has_named("held"));
        if may_hide_quantity && !self.has(TOTAL) && !self.has(ON_HAND) && !options.ignore_unknown {
            return invalid(format!(
                "no quantity column: none of [{all}] is total or on_hand. If one is the units on the shelf, {}. To leave the stock as it is, use --ignore-unknown, or ?ignore_unknown=true",
                how_to_name(ON_HAND)
            ));
        }
        Ok(())
    }

    /// The headings that are read as a column of another name.
    pub fn renamed(&self) -> Vec<Renamed> {
        let columns = self.columns.iter();
        let renamed = columns.filter(|(column, at)| match column.name {
            ON_HAND => self.heading(*at) != ON_HAND,
            name => Heading::new(self.heading(*at)) != Heading::new(name),
        });
        renamed
            .map(|(column, at)| Renamed {
                heading: self.heading(*at).into(),
                column: column.name.into(),
            })
            .collect()
    }

    pub fn ignored(&self) -> Vec<String> {
        let is_read = |at| self.columns.iter().any(|(_, used)| *used == at);
        let ignored = (0..self.header.len()).filter(|at| !is_read(*at));
        let headings = ignored
            .map(|at| self.heading(at))
            .filter(|it| !it.is_empty());
        headings.map(shorten).collect()
    }
}

/// Whether one has the current figures and the other the new ones.
fn is_pair(one: &Quantity, other: &Quantity) -> bool {
    one.stem == other.stem && one.is_new != other.is_new
}
