//! Which columns an Iceberg table can hold, and how those that a JSON file shows are made to fit.

use std::collections::HashSet;

use crate::{Field, Type};

/// Readers of Iceberg's metadata stop at 128 levels of JSON. This allows 40 structs inside each other.
pub const MOST_NESTING: usize = 120;

/// Adds the dotted names of a field and of those inside it. Gives the first that was there already.
fn add_paths(field: &Field, above: &str, paths: &mut HashSet<String>) -> Option<String> {
    let path = format!("{above}{}", field.name.to_lowercase());
    if !paths.insert(path.clone()) {
        return Some(path);
    }
    let above = format!("{path}.");
    field.ty.children().iter().find_map(|child| add_paths(child, &above, paths))
}

/// A dotted name that would stand for two fields, as `a.b` does for a column of that name and a field of `a`.
pub fn repeated_path(columns: &[Field]) -> Option<String> {
    let mut paths = HashSet::new();
    columns.iter().find_map(|column| add_paths(column, "", &mut paths))
}

/// The columns, with a `STRING` for each part that is nested too deep or whose names collide. It takes the JSON text.
pub fn made_storable(columns: &[Field]) -> Vec<Field> {
    fields_within(columns, MOST_NESTING)
}

fn fields_within(fields: &[Field], nesting: usize) -> Vec<Field> {
    // A name that has a dot cannot change, so the nested field that gives the same one makes way.
    let dotted = fields.iter().filter(|field| field.name.contains('.'));
    let dotted: Vec<_> = dotted.map(|field| field.name.to_lowercase()).collect();
    let fit = |field: &Field| {
        let fitted = Field::new(&field.name, type_within(&field.ty, nesting));
        let mut inside = HashSet::new();
        if !dotted.is_empty() && fitted.ty.is_nested() {
            add_paths(&fitted, "", &mut inside);
            inside.remove(&field.name.to_lowercase());
        }
        match dotted.iter().any(|name| inside.contains(name)) {
            true => Field::new(&field.name, Type::String),
            false => fitted,
        }
    };
    fields.iter().map(fit).collect()
}

fn type_within(ty: &Type, nesting: usize) -> Type {
    if !ty.is_nested() {
        return ty.clone();
    }
    let Some(left) = nesting.checked_sub(ty.nesting_step()) else { return Type::String };

    let children = ty.children();
    let names: HashSet<_> = children.iter().map(|child| child.name.to_lowercase()).collect();
    if names.len() < children.len() { Type::String } else { ty.with_children(fields_within(&children, left)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_table_cannot_hold_becomes_text_and_the_rest_keeps_its_type() {
        let deep = (0..45).fold(Type::Long, |inside, _| Type::record([("a", inside)]));
        let host = Type::record([("name", Type::String)]);
        let tags = Type::record([("Env", Type::Long), ("env", Type::Long)]);
        let columns = [("deep", deep), ("host", host.clone()), ("host.name", Type::Long), ("tags", tags), ("vm", host)];
        let columns = columns.map(|(name, ty)| Field::new(name, ty));
        assert_eq!(repeated_path(&columns).as_deref(), Some("host.name"));

        let fitted = made_storable(&columns);
        assert_eq!(fitted[0].ty, (0..40).fold(Type::String, |inside, _| Type::record([("a", inside)])));
        let others: Vec<_> = fitted[1..].iter().map(|column| column.ty.to_string()).collect();
        assert_eq!(others, ["string", "bigint", "string", "struct<name:string>"]);
        assert_eq!(repeated_path(&fitted), None);
    }
}
