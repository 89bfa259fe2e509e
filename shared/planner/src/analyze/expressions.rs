//! Binds the names in an expression to columns, aliases, lambda parameters and enclosing queries.

use std::collections::HashMap;
use std::rc::Rc;

use sluice_builtins::{TimeText, cast_expr, coerce, named_time, parse_date};
use sluice_model::{Error, Expr, ExprKind, Result, SortKey, Subquery, SubqueryKind, Type, Value, same_name};

use super::relation::{Relation, has_map, place};
use super::scope::{Attr, Scope, Visibility, ambiguous};
use super::{Analyzer, Outer, aggregate::Sets, calls};
use crate::tree::{Order, Query, UnresolvedExpr, UnresolvedKind};

/// Functions that may be called with no brackets.
const BARE_FUNCTIONS: [&str; 4] = ["current_date", "current_timestamp", "localtimestamp", "current_schema"];

/// Which wins when a name is both an input column and an alias of the select list.
#[derive(Clone, Default)]
pub enum Prefer {
    #[default]
    Input,
    Alias,
    /// The input column if it is one of these, which the query groups by.
    Grouped(Rc<[usize]>),
}

#[derive(Clone, Default)]
pub struct Context {
    pub scope: Rc<Scope>,
    pub earlier: Rc<[Rc<Scope>]>,
    pub file: Option<usize>,
    /// By lower-case name.
    pub aliases: Rc<HashMap<String, Vec<Expr>>>,
    pub prefer: Prefer,
    pub variables: Vec<(String, Type)>,
    pub sets: Option<Rc<Sets>>,
    /// The column that `window` or `session_window` stands for.
    pub time_window: Option<Expr>,
    /// The DataFrames that a join's condition is directly above.
    pub sides: Vec<(u64, Rc<Scope>)>,
}

impl Context {
    pub fn of(relation: &Relation) -> Self {
        Self { scope: relation.scope.clone(), file: relation.file, ..Self::default() }
    }

    /// Also sees the columns that projections have left out.
    pub fn reaching_back(relation: &Relation) -> Self {
        Self { earlier: relation.earlier.as_slice().into(), ..Self::of(relation) }
    }

    pub fn add_alias(&mut self, name: &str, expr: &Expr) {
        place(Rc::make_mut(&mut self.aliases).entry(name.to_lowercase()).or_default(), expr.clone());
    }

    fn alias(&self, name: &str) -> Result<Option<Expr>> {
        match self.aliases.get(&name.to_lowercase()).map(Vec::as_slice) {
            Some([only]) => calls::within_size(only.clone()).map(Some),
            Some(_) if matches!(self.prefer, Prefer::Input) => Err(Error::new(
                "AMBIGUOUS_LATERAL_COLUMN_ALIAS",
                format!("two columns before this one are named `{name}`"),
            )),
            Some(_) => Err(ambiguous(name)),
            None => Ok(None),
        }
    }

    fn scopes(&self) -> impl Iterator<Item = &Rc<Scope>> {
        [&self.scope].into_iter().chain(self.earlier.iter().rev())
    }
}

impl Analyzer<'_> {
    /// May hold aggregates and window functions.
    pub(super) fn expression(&mut self, expression: &UnresolvedExpr, context: &Context) -> Result<Expr> {
        let expr = self.bind(expression, context).map_err(|error| error.at(expression.at.as_ref()))?;
        self.types.insert(expression, expr.ty.clone());
        Ok(expr)
    }

    /// The name of a select item that has just been bound.
    pub(super) fn column_name(&self, expression: &UnresolvedExpr, context: &Context) -> String {
        crate::naming::column_name(expression, &self.types, &context.scope)
    }

    /// An expression of one row.
    pub(super) fn scalar(&mut self, expression: &UnresolvedExpr, context: &Context) -> Result<Expr> {
        let expr = self.expression(expression, context)?;
        calls::refuse_aggregates(&expr)
            .and_then(|()| calls::refuse_windows(&expr))
            .map_err(|e| e.at(expression.at.as_ref()))?;
        Ok(expr)
    }

    pub(super) fn scalars(&mut self, expressions: &[UnresolvedExpr], context: &Context) -> Result<Vec<Expr>> {
        expressions.iter().map(|expression| self.scalar(expression, context)).collect()
    }

    fn bind(&mut self, expression: &UnresolvedExpr, context: &Context) -> Result<Expr> {
        match &expression.kind {
            UnresolvedKind::Literal(expr) => Ok(expr.clone()),
            UnresolvedKind::Typed(ty, text) => self.typed_literal(ty, text),
            UnresolvedKind::Name { parts, frame: None } => self.name(parts, context),
            UnresolvedKind::Name { parts, frame: Some(frame) } => self.frame_column(parts, *frame, context),
            UnresolvedKind::Ordinal(number) => Ok(Expr::literal(*number, Type::Int)),
            UnresolvedKind::Call(call) => calls::refuse_generator(self.function(call, context)?),
            UnresolvedKind::Cast(input, ty, mode) => cast_expr(self.expression(input, context)?, ty, *mode),
            UnresolvedKind::Alias(input, _) => self.expression(input, context),
            UnresolvedKind::Subquery(kind, query, values) => self.subquery(*kind, query, values, context),
            UnresolvedKind::Star { .. } | UnresolvedKind::Matching(_) => {
                Err(Error::new("INVALID_USAGE_OF_STAR_OR_REGEX", "`*` cannot stand here"))
            }
            UnresolvedKind::Lambda(..) => Err(Error::new("INVALID_LAMBDA_FUNCTION_CALL", "a lambda cannot stand here")),
        }
    }

    fn typed_literal(&self, ty: &Type, text: &str) -> Result<Expr> {
        let literal = match (ty, TimeText::parse(text)) {
            (Type::Date, _) => parse_date(text).map(|day| Expr::literal(day, Type::Date)),
            (Type::TimestampNtz, time) => {
                time.filter(|time| time.zone.is_none()).map(|t| Expr::literal(t.local, ty.clone()))
            }
            (_, time) => time.map(|time| Expr::literal(time.instant(self.zone), Type::Timestamp)),
        };
        let literal = literal.or_else(|| named_time(text, ty, self.zone));
        literal.ok_or_else(|| Error::new("INVALID_TYPED_LITERAL", format!("'{text}' is not a valid {}", ty.sql())))
    }

    pub(super) fn fields_of(&self, expr: Expr, fields: &[String]) -> Result<Expr> {
        fields.iter().try_fold(expr, |expr, name| self.call("$extract", [expr, Expr::literal(&**name, Type::String)]))
    }

    fn name(&mut self, parts: &[String], context: &Context) -> Result<Expr> {
        let Some((first, fields)) = parts.split_first() else { return Err(context.scope.unresolved(parts)) };
        if let Some(at) = context.variables.iter().rposition(|(name, _)| same_name(name, first)) {
            return self.fields_of(Expr::new(ExprKind::Variable(at), context.variables[at].1.clone()), fields);
        }
        parts.iter().for_each(|part| self.names.note_column(part));
        let column = context.scope.find(parts);
        let alias_first = match (&context.prefer, &column) {
            (Prefer::Input, _) => false,
            (_, Ok(Some((_, rest)))) if rest.len() < fields.len() => false,
            (Prefer::Grouped(columns), Ok(Some((attr, _)))) => !columns.contains(&attr.column),
            _ => true,
        };
        if (alias_first || matches!(column, Ok(None)))
            && let Some(expr) = context.alias(first)?
        {
            return self.fields_of(expr, fields);
        }
        for scope in context.scopes() {
            if let Some((attr, fields)) = scope.find(parts)? {
                return self.fields_of(attr.expr(), fields);
            }
        }
        for depth in (0..self.outer.len()).rev() {
            if let Some((attr, fields)) = self.outer[depth].scope.clone().find(parts)? {
                let parameter = self.pass_down(attr, depth);
                return self.fields_of(parameter, fields);
            }
        }
        let bare =
            BARE_FUNCTIONS.iter().chain(&["grouping__id"]).find(|name| same_name(name, first) && fields.is_empty());
        match bare {
            Some(name) => self.expression(&UnresolvedExpr::call(&name.replace("__", "_"), Vec::new(), None), context),
            None => Err(context.scope.unresolved(parts)),
        }
    }

    /// Makes a column of the enclosing query at `depth` a parameter of each subquery from there to here.
    fn pass_down(&mut self, attr: &Attr, depth: usize) -> Expr {
        self.outer_reads += 1;
        self.outer[depth..].iter_mut().fold(attr.expr(), |value, outer| {
            Expr::new(ExprKind::Parameter(place(&mut outer.args, value)), attr.ty.clone())
        })
    }

    /// The columns that a name means in each use of a DataFrame.
    fn in_frame<'p>(&self, parts: &'p [String], frame: u64, context: &Context) -> Result<Vec<(Attr, &'p [String])>> {
        let direct: Vec<_> = context.sides.iter().filter(|(id, _)| *id == frame).map(|(_, scope)| scope).collect();
        let uses = if direct.is_empty() { self.frames.get(&frame).into_iter().flatten().collect() } else { direct };
        let found = uses.iter().map(|scope| scope.find(parts)?.ok_or_else(|| scope.unresolved(parts)));
        found.map(|found| found.map(|(attr, fields)| (attr.clone(), fields))).collect()
    }

    /// The attribute that `df.column` means, if it is among `scope`'s.
    pub(super) fn frame_attr<'p>(
        &self,
        parts: &'p [String],
        frame: u64,
        scope: &Scope,
        context: &Context,
    ) -> Result<Option<(Attr, &'p [String])>> {
        let mut found: Vec<(Attr, &[String])> = Vec::new();
        for (wanted, fields) in self.in_frame(parts, frame, context)? {
            found.extend(
                scope.named(&wanted.name).into_iter().find(|attr| attr.is(&wanted)).map(|a| (a.clone(), fields)),
            );
        }
        if found.iter().any(|(attr, _)| attr.column != found[0].0.column) {
            let message = format!("`{}` is a column of a DataFrame that is used more than once here", parts.join("."));
            return Err(Error::new("AMBIGUOUS_COLUMN_REFERENCE", message)
                .advise("Give each use an alias, and write col(\"alias.name\")."));
        }
        Ok(found.pop())
    }

    fn frame_column(&mut self, parts: &[String], frame: u64, context: &Context) -> Result<Expr> {
        parts.iter().for_each(|part| self.names.note_column(part));
        for scope in context.scopes() {
            if let Some((attr, fields)) = self.frame_attr(parts, frame, scope, context)? {
                return self.fields_of(attr.expr(), fields);
            }
        }
        for depth in (0..self.outer.len()).rev() {
            if let Some((attr, fields)) = self.frame_attr(parts, frame, &self.outer[depth].scope, context)? {
                let parameter = self.pass_down(&attr, depth);
                return self.fields_of(parameter, fields);
            }
        }
        let message = format!("`{}` belongs to a DataFrame whose column is not available here", parts.join("."));
        Err(Error::new("CANNOT_RESOLVE_DATAFRAME_COLUMN", message))
    }

    /// The columns or fields that `*`, `t.*` or a pattern stands for. None for any other expression.
    pub(super) fn expand(
        &mut self,
        expression: &UnresolvedExpr,
        context: &Context,
    ) -> Result<Option<Vec<(Attr, Expr)>>> {
        let own = |attr: &Attr| (attr.clone(), attr.expr());
        let (qualifier, except, frame) = match &expression.kind {
            UnresolvedKind::Star { qualifier, except, frame } => (qualifier, except, frame),
            UnresolvedKind::Matching(pattern) => {
                let mut found = Vec::new();
                for attr in context.scope.shown() {
                    let texts =
                        [&*attr.name, &format!("(?i)^(?:{pattern})$")].map(|text| Expr::literal(text, Type::String));
                    let matches = sluice_builtins::constant(&self.call("rlike", texts)?, self.zone)?;
                    found.extend(matches.is_some_and(|value| value.is_true()).then(|| own(attr)));
                }
                return Ok(Some(found));
            }
            _ => return Ok(None),
        };
        let in_scope = |visibility| {
            context.scope.attrs().filter(move |attr| attr.visibility == visibility && attr.is_qualified_by(qualifier))
        };
        let mut found: Vec<_> = match frame.and_then(|frame| self.frames.get(&frame)) {
            Some(uses) => {
                let present = |wanted: &Attr| context.scope.attrs().find(|attr| attr.is(wanted)).map(own);
                let mut whole = uses.iter().filter_map(|scope| scope.shown().map(present).collect::<Option<Vec<_>>>());
                let missing =
                    || Error::new("CANNOT_RESOLVE_DATAFRAME_COLUMN", "`*` of this DataFrame is not available here");
                whole.next().filter(|_| whole.next().is_none()).ok_or_else(missing)?
            }
            None if qualifier.is_empty() => context.scope.shown().map(own).collect(),
            None => in_scope(Visibility::Qualified).chain(in_scope(Visibility::Shown)).map(own).collect(),
        };
        if found.is_empty() && !qualifier.is_empty() {
            let unknown =
                || Error::new("CANNOT_RESOLVE_STAR_EXPAND", format!("`{}` is no table or struct", qualifier.join(".")));
            let record = self.name(qualifier, context).map_err(|_| unknown().at(expression.at.as_ref()))?;
            let Type::Struct(fields) = &record.ty else { return Err(unknown().at(expression.at.as_ref())) };
            for (at, field) in fields.iter().enumerate() {
                let value = self.call("$field", [record.clone(), Expr::literal(at, Type::Int)])?;
                found.push((Attr::new(&field.name, usize::MAX - at, field.ty.clone()), value));
            }
        }
        let listed = Scope::new(found.iter().map(|(attr, _)| attr.clone()));
        for parts in except {
            let (attr, fields) =
                listed.find(parts)?.ok_or_else(|| listed.unresolved(parts).at(expression.at.as_ref()))?;
            let twice = || Error::new("EXCEPT_OVERLAPPING_COLUMNS", format!("`{}` is left out twice", parts.join(".")));
            let at = found.iter().position(|(listed, _)| listed.is(attr)).ok_or_else(twice)?;
            if fields.is_empty() {
                found.remove(at);
            } else {
                self.fields_of(attr.expr(), fields)?;
                let path = Expr::literal(fields.join("."), Type::String);
                found[at].1 = self.call("$drop_field", [found[at].1.clone(), path])?;
            }
        }
        Ok(Some(found))
    }

    /// Analyses a query that may read the columns of `scope`, and gives the values that it needs of them.
    pub(super) fn enclosed<T>(
        &mut self,
        scope: &Rc<Scope>,
        analyze: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Expr>)> {
        self.outer.push(Outer { scope: scope.clone(), args: Vec::new() });
        let result = analyze(self);
        let args = self.outer.pop().map(|outer| outer.args).unwrap_or_default();
        Ok((result?, args))
    }

    fn subquery(
        &mut self,
        mut kind: SubqueryKind,
        query: &Query,
        values: &[UnresolvedExpr],
        context: &Context,
    ) -> Result<Expr> {
        let (relation, mut args) = self.enclosed(&context.scope, |analyzer| analyzer.query(query))?;
        let mut outputs: Vec<_> = relation.scope.shown().map(Attr::expr).collect();
        let ty = match (kind, outputs.as_slice()) {
            (SubqueryKind::Scalar, [only]) => only.ty.clone(),
            (SubqueryKind::Scalar | SubqueryKind::Rows, _) => {
                let message = format!("a subquery that stands for a value has {} columns", outputs.len());
                return Err(Error::new(
                    "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                    message,
                ));
            }
            (SubqueryKind::Exists, _) => {
                outputs.clear();
                Type::Boolean
            }
            (SubqueryKind::In(_), _) => {
                if values.len() != outputs.len() {
                    let message = format!("IN compares {} values with {} columns", values.len(), outputs.len());
                    return Err(Error::new("DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH", message));
                }
                for (value, output) in values.iter().zip(&mut outputs) {
                    let pair = [self.expression(value, context)?, output.clone()];
                    let equal = self.call("=", pair.clone())?;
                    let common = equal.children().first().map_or(Type::Null, |operand| operand.ty.clone());
                    let [value, cast] = pair.map(|expr| coerce(expr, &common));
                    args.push(value);
                    *output = cast;
                }
                kind = SubqueryKind::In(values.len());
                Type::Boolean
            }
        };
        let expr =
            Expr::new(ExprKind::Subquery(Box::new(Subquery { kind, plan: relation.project(outputs), args })), ty);
        match kind {
            // Spark makes a join of it, which gives false where the standard gives null.
            SubqueryKind::In(_) => self.call("coalesce", [expr, Expr::literal(false, Type::Boolean)]),
            _ => Ok(expr),
        }
    }

    /// `outputs` are what ordinals and `ALL` mean.
    pub(super) fn order(&mut self, order: &[Order], outputs: &[Expr], context: &Context) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for Order { expression, descending, nulls_first } in order {
            let exprs = match &expression.kind {
                UnresolvedKind::Star { .. } => outputs.to_vec(),
                UnresolvedKind::Ordinal(number) => {
                    vec![by_ordinal(outputs, *number, "ORDER_BY_POS_OUT_OF_RANGE")?.clone()]
                }
                _ => vec![self.expression(expression, context)?],
            };
            for expr in exprs {
                if has_map(&expr.ty) {
                    let error = Error::new("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", "maps have no order");
                    return Err(error.at(expression.at.as_ref()));
                }
                keys.push(SortKey { expr, descending: *descending, nulls_first: *nulls_first });
            }
        }
        Ok(keys)
    }
}

/// Prepares a condition for `NOT`, because in Spark an unknown `NOT IN (subquery)` is false too.
pub fn turn_unknowns(expr: &mut Expr) {
    let is_not = expr.as_call("not").is_some();
    match &mut expr.kind {
        ExprKind::Coalesce(parts) => {
            if let [Expr { kind: ExprKind::Subquery(subquery), .. }, unknown] = parts.as_mut_slice()
                && matches!(subquery.kind, SubqueryKind::In(_))
            {
                *unknown = Expr::literal(!unknown.as_literal().is_some_and(Value::is_true), Type::Boolean);
            }
        }
        ExprKind::And(parts) | ExprKind::Or(parts) => parts.iter_mut().for_each(turn_unknowns),
        ExprKind::Call(_, parts) if is_not => parts.iter_mut().for_each(turn_unknowns),
        _ => {}
    }
}

pub fn by_ordinal<'a, T>(items: &'a [T], number: i64, condition: &'static str) -> Result<&'a T> {
    let item = usize::try_from(number).ok().and_then(|number| items.get(number.checked_sub(1)?));
    item.ok_or_else(|| Error::new(condition, format!("there is no column {number}: the query has {}", items.len())))
}
