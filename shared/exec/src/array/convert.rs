//! Gives a value another type, if nothing is lost by it.

use sluice_builtins::{Env, cast_value, json};
use sluice_model::{CastMode, ReadOptions, Type, Value, Zone, find_field};

/// None if the value would not be the same. A date's midnight is that of UTC.
pub fn exactly(value: Value, from: &Type, to: &Type) -> Option<Value> {
    let cast = |value: Value, from: &Type, to: &Type| cast_value(value, from, to, CastMode::Ansi, Zone::UTC).ok();
    match (from, to) {
        _ if value.is_null() || from == to => Some(value),
        (Type::Struct(from), Type::Struct(to)) => {
            let field = |name: &str, ty: &Type| match find_field(from, name) {
                Some(at) => exactly(value.item(at).clone(), &from[at].ty, ty),
                None => Some(Value::Null),
            };
            to.iter().map(|to| field(&to.name, &to.ty)).collect()
        }
        (Type::Array(_), Type::Array(_)) | (Type::Map(..), Type::Map(..)) => {
            let (from, to) = (from.element(), to.element());
            value.list().iter().map(|item| exactly(item.clone(), &from, &to)).collect()
        }
        (_, Type::String) if from.is_nested() => {
            json::write(&value, from, false, &ReadOptions::default(), &Env::new(Zone::UTC, 0, 0)).ok().map(Value::from)
        }
        (Type::Float, Type::Double) => Some(value),
        _ if from.stored().keeps_id_as(&to.stored())
            || (from.is_numeric() || *from == Type::Boolean) && *to == Type::String =>
        {
            cast(value, from, to)
        }
        _ if (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()) => {
            cast(value.clone(), from, to).filter(|new| cast(new.clone(), to, from) == Some(value))
        }
        _ => None,
    }
}
