//! The function table, and the reference page that is generated from it.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use sluice_model::{Error, Expr, FunctionRef, Result, Zone};

use crate::Function;
use crate::families::FAMILIES;

static TABLE: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let entries = FAMILIES.iter().flat_map(|(family, list)| list().into_iter().map(move |entry| (*family, entry)));
    entries.enumerate().map(|(slot, (family, entry))| Function { family, slot, ..entry }).collect()
});

static BY_NAME: LazyLock<HashMap<&str, &Function>> =
    LazyLock::new(|| TABLE.iter().flat_map(|entry| entry.names.split(' ').map(move |name| (name, entry))).collect());

pub fn lookup(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name.to_lowercase().as_str()).copied()
}

pub fn function(reference: FunctionRef) -> &'static Function {
    &TABLE[reference.slot]
}

/// The names that users may call.
pub fn names() -> impl Iterator<Item = &'static str> {
    TABLE.iter().flat_map(|entry| entry.names.split(' ')).filter(|name| !name.starts_with('$'))
}

/// Types a call of a function that is known to be in the table.
pub fn call(name: &str, args: Vec<Expr>, zone: Zone) -> Result<Expr> {
    lookup(name).ok_or_else(|| Error::internal(format!("no function `{name}`")))?.bind(name, args, zone)
}

/// The text of `docs/functions.md`.
pub fn reference_page() -> String {
    let mut families: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
    for entry in TABLE.iter() {
        let names: Vec<_> = entry.names.split(' ').filter(|name| !name.starts_with('$')).collect();
        let code = |parts: Vec<&str>, joint: &str| {
            let quoted = parts.iter().map(|part| format!("`{}`", part.trim().replace('|', "\\|")));
            quoted.filter(|part| part != "``").collect::<Vec<_>>().join(joint)
        };
        if let Some(first) = names.first().copied() {
            let row =
                format!("| {} | {} |\n", code(names, ", "), code(entry.signature.text.split(" | ").collect(), " or "));
            families.entry(entry.family).or_default().insert(first, row);
        }
    }
    let mut page = format!(
        "# Functions\n\nsluice has these {} of Spark's function and operator names, in SQL and in `pyspark.sql.functions`. \
         Any other is refused\nby `dry-run`. An argument marked `?` is optional, one marked `*` may repeat, and `=` gives \
         a default. `first` is the type\nof the first argument, and `time` is either kind of timestamp.\n\n\
         This page is generated from the function table by `make docs`.\n",
        names().count()
    );
    for (family, rows) in families {
        page += &format!("\n## {family}\n\n| Name | Arguments and result |\n|---|---|\n");
        page.extend(rows.into_values());
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_has_two_entries() {
        let mut seen = std::collections::HashSet::new();
        let repeated: Vec<_> =
            TABLE.iter().flat_map(|f| f.names.split(' ')).filter(|name| !seen.insert(*name)).collect();
        assert_eq!(repeated, Vec::<&str>::new());
    }

    #[test]
    fn the_reference_page_is_current() {
        let path = "../../docs/functions.md";
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, reference_page()).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == reference_page(), "run `make docs`");
    }
}
