//! The reader, fed with generated files.

use std::collections::BTreeMap;

use csv::{QuoteStyle, Terminator, WriterBuilder};
use encoding_rs::UTF_8;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::sheet::{Sheet, read};
use super::{Options, cells};

#[derive(Clone, Debug)]
enum Quantity {
    /// With a way to spell it.
    Units(i64, usize),
    None(&'static str),
    Bad(&'static str),
}

#[derive(Clone, Debug)]
struct Item {
    sku: String,
    location: &'static str,
    name: String,
    quantity: Quantity,
    empty_rows_above: usize,
}

/// How a program or a person saved the file.
#[derive(Clone, Debug)]
struct Style {
    headings: Vec<&'static str>,
    order: Vec<usize>,
    separator: u8,
    line_end: &'static str,
    title: &'static [&'static str],
    padding: &'static str,
    quotes_all: bool,
    ends_last_line: bool,
    byte_order_mark: Option<bool>,
}

fn item() -> impl Strategy<Value = Item> {
    let quantity = prop_oneof![
        4 => (prop_oneof![0..1_000_i64, 0..5_000_000_i64], 0..5_usize).prop_map(|(n, way)| Quantity::Units(n, way)),
        1 => select(&["", " ", "not stocked", "Not Stocked"]).prop_map(Quantity::None),
        1 => select(&["-3", "1,200", "2.5", "many", "1e3"]).prop_map(Quantity::Bad),
    ];
    let location = select(&["", "Berlin", "Main St, 5; \"back\""]);
    let (sku, name) = (
        "[a-c0=@é]([a-c0,;|\" ]{0,3}[a-c0])?",
        "[a-cü=,;|\t\"'\r\n ]{0,8}",
    );
    (sku, location, name, quantity, 0..3_usize).prop_map(
        |(sku, location, name, quantity, empty_rows_above)| Item {
            sku,
            location,
            name: name.trim().into(),
            quantity,
            empty_rows_above,
        },
    )
}

fn style() -> impl Strategy<Value = Style> {
    let headings = vec![
        select(&["sku", "SKU", "Variant SKU"]),
        select(&["location", "Location", "source_code"]),
        select(&["name", "NAME", "Name:"]),
        select(&["on_hand", "On hand (current)", "stockOnHand", "Qty"]),
        select(&["Price", "Available", ""]),
    ];
    let titles: &[&[&str]] = &[&[], &["Stock, May"], &["sep=;", "", "SKU list; all sites"]];
    (
        headings,
        Just(Vec::from_iter(0..5)).prop_shuffle(),
        select(b",;\t|"),
        select(&["\n", "\r\n", "\r"]),
        select(titles),
        select(&["", " "]),
        any::<(bool, bool, Option<bool>)>(),
    )
        .prop_map(
            |(headings, order, separator, line_end, title, padding, flags)| Style {
                headings,
                order,
                separator,
                line_end,
                title,
                padding,
                quotes_all: flags.0,
                ends_last_line: flags.1,
                byte_order_mark: flags.2,
            },
        )
}

fn spell(quantity: &Quantity) -> String {
    match *quantity {
        Quantity::Units(n, 1) => format!("{n}.0"),
        Quantity::Units(n, 2) => format!("{n},00"),
        Quantity::Units(n, 3) => format!("{n}.0000"),
        Quantity::Units(n @ 1_000..1_000_000, 4) => format!("{} {:03}", n / 1_000, n % 1_000),
        Quantity::Units(n, _) => n.to_string(),
        Quantity::None(text) | Quantity::Bad(text) => text.into(),
    }
}

/// The file, and the row number of each item.
fn save(items: &[Item], style: &Style) -> (Vec<u8>, Vec<u64>) {
    let line = |cells: &[&str]| {
        let mut line = WriterBuilder::new()
            .delimiter(style.separator)
            .terminator(Terminator::CRLF)
            .quote_style([QuoteStyle::Necessary, QuoteStyle::Always][usize::from(style.quotes_all)])
            .from_writer(Vec::new());
        let padded = |at: &usize| [style.padding, cells[*at], style.padding].concat();
        line.write_record(style.order.iter().map(padded)).unwrap();
        let line = String::from_utf8(line.into_inner().unwrap()).unwrap();
        line.strip_suffix("\r\n").unwrap().to_owned()
    };
    let mut lines: Vec<String> = style.title.iter().map(|line| line.to_string()).collect();
    lines.push(line(&style.headings));
    let mut numbers = Vec::new();
    for item in items {
        let empty_rows = [String::new(), line(&[""; 5])];
        lines.extend(empty_rows.into_iter().take(item.empty_rows_above));
        let (sku, name) = (cells::guard(&item.sku), cells::guard(&item.name));
        lines.push(line(&[
            &sku,
            item.location,
            &name,
            &spell(&item.quantity),
            "-9.99",
        ]));
        numbers.push(lines.len() as u64);
    }
    lines.extend(style.ends_last_line.then(String::new));
    let text = lines.join(style.line_end);
    let marked = format!("\u{feff}{text}");
    let file = match style.byte_order_mark {
        None => text.into_bytes(),
        Some(false) => marked.into_bytes(),
        Some(true) => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    (file, numbers)
}

#[derive(Debug, PartialEq)]
enum Fate {
    Counted {
        sku: String,
        name: Option<String>,
        units: i64,
    },
    Empty,
    Bad,
}

fn expected(items: &[Item], item: &Item) -> Fate {
    let is_same = |other: &&Item| {
        (&other.sku, other.location) == (&item.sku, item.location)
            && !matches!(other.quantity, Quantity::None(_))
    };
    match item.quantity {
        Quantity::None(_) => Fate::Empty,
        Quantity::Units(units, _) if items.iter().filter(is_same).count() == 1 => Fate::Counted {
            sku: match item.location {
                "" => item.sku.clone(),
                location => format!("{}@{location}", item.sku),
            },
            name: Some(item.name.clone()).filter(|name| !name.is_empty()),
            units,
        },
        _ => Fate::Bad,
    }
}

fn fates(sheet: &Sheet) -> BTreeMap<u64, Fate> {
    let counted = sheet.rows.iter().map(|row| {
        let content = row.content().unwrap();
        let fate = Fate::Counted {
            sku: row.sku.to_string(),
            name: content
                .patch
                .name
                .clone()
                .map(|name| name.unwrap().to_string()),
            units: content.count.unwrap().units.get(),
        };
        (row.number, fate)
    });
    let skipped = sheet.report.skipped.iter();
    let skipped = skipped.map(|note| {
        (
            note.row,
            note.code.as_ref().map_or(Fate::Empty, |_| Fate::Bad),
        )
    });
    counted.chain(skipped).collect()
}

fn options(skip_bad_rows: bool) -> Options {
    Options {
        skip_bad_rows,
        ..Options::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_reads_as_what_was_saved(items in prop::collection::vec(item(), 0..10), style in style()) {
        let (file, numbers) = save(&items, &style);
        let each = items.iter().map(|item| expected(&items, item));
        let expected: BTreeMap<u64, Fate> = numbers.into_iter().zip(each).collect();
        prop_assert_eq!(&fates(&read(&file, UTF_8, &options(true)).unwrap()), &expected);

        let has_bad_rows = expected.values().any(|fate| *fate == Fate::Bad);
        match read(&file, UTF_8, &options(false)) {
            Ok(sheet) => prop_assert!(!has_bad_rows && fates(&sheet) == expected),
            Err(problem) => {
                let errors = &problem.facts.errors;
                prop_assert!(!errors.is_empty() && errors.iter().all(|it| expected[&it.row] == Fate::Bad));
            }
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_has_every_row_accounted_for(
        items in prop::collection::vec(item(), 1..6),
        style in style(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), select(b"\",;\r\n\0\xff' 1")), 1..6),
        cut in any::<Option<prop::sample::Index>>(),
    ) {
        let (mut file, _) = save(&items, &style);
        for (place, byte) in damage {
            file.insert(place.index(file.len()), byte);
        }
        file.truncate(cut.map_or(file.len(), |place| place.index(file.len())));
        match read(&file, UTF_8, &options(true)) {
            Ok(Sheet { rows, report }) => prop_assert_eq!(rows.len() + report.skipped.len(), report.rows),
            Err(problem) => prop_assert_eq!(problem.code.status(), 422),
        }
    }
}
