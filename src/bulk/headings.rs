//! What a heading means: a column's own name, or what another system calls it.

use super::columns::{COLUMNS, Column, LOCATION, SKU};

/// Longer text is a cell's content, not a heading.
const HEADING_BYTES_MAX: usize = 400;

const ALIASES: [(&str, &str); 8] = [
    ("variantsku", SKU),
    ("productsku", SKU),
    ("itemsku", SKU),
    ("sellersku", SKU),
    ("internalreference", SKU),
    ("productinternalreference", SKU),
    ("defaultcode", SKU),
    ("sourcecode", LOCATION),
];

const QUANTITIES: [&str; 17] = [
    "quantity",
    "qty",
    "stock",
    "stockquantity",
    "stockqty",
    "stocklevel",
    "stockedquantity",
    "quantityinstock",
    "qtyinstock",
    "unitsinstock",
    "inventory",
    "inventoryquantity",
    "inventoryqty",
    "variantinventoryquantity",
    "variantinventoryqty",
    "counted",
    "countedquantity",
];

/// A heading without its letter case, spaces and punctuation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heading(String);

/// A heading that could be `on_hand`.
#[derive(PartialEq, Eq)]
pub struct Quantity<'a> {
    pub says_on_hand: bool,
    /// Whether it is for new figures, which replace those of the heading with the same `stem`.
    pub is_new: bool,
    pub stem: &'a str,
}

impl Heading {
    pub fn new(text: &str) -> Self {
        let text = Some(text.trim()).filter(|text| text.len() <= HEADING_BYTES_MAX);
        let text = text.unwrap_or_default();
        let is_symbol = !text.contains(char::is_alphanumeric);
        let letters = text.chars().filter(|c| is_symbol || c.is_alphanumeric());
        Self(letters.flat_map(char::to_lowercase).collect())
    }

    /// The column of this name.
    pub fn column(&self) -> Option<&'static Column> {
        let is_named = |column: &&Column| {
            let letters = column.name.bytes().filter(|byte| *byte != b'_');
            letters.eq(self.0.bytes())
        };
        COLUMNS.iter().find(is_named)
    }

    /// The column that another system means by this heading.
    pub fn alias_of(&self) -> Option<&'static str> {
        let found = ALIASES.iter().find(|(other, _)| *other == self.0);
        found.map(|(_, name)| *name)
    }

    pub fn quantity(&self) -> Option<Quantity<'_>> {
        let without = |word| {
            let rest = self.0.strip_prefix(word);
            rest.or_else(|| self.0.strip_suffix(word))
        };
        let (new, current) = (without("new"), without("current"));
        let stem = new.or(current).unwrap_or(&self.0);
        let beside_on_hand = stem.strip_prefix("onhand");
        let says_on_hand = beside_on_hand
            .or_else(|| stem.strip_suffix("onhand"))
            .is_some_and(|rest| matches!(rest, "" | "units") || QUANTITIES.contains(&rest));
        // `Current Quantity Berlin` and `berlin (warehouse quantity)`
        let is_of_a_place = (new.or(current).is_some() && stem.starts_with("quantity"))
            || stem.ends_with("warehousequantity");
        (says_on_hand || is_of_a_place || QUANTITIES.contains(&stem)).then_some(Quantity {
            says_on_hand,
            is_new: new.is_some(),
            stem,
        })
    }
}
