//! Joins and set operations.

use std::sync::Arc;

use sluice_builtins::{coerce, common_type, named_like};
use sluice_model::{
    Bound, Error, Expr, ExprKind, Field, Frame, JoinKind, Node, Plan, Result, Subquery, SubqueryKind, Type, WindowCall,
    find_field,
};

use super::Analyzer;
use super::expressions::Context;
use super::relation::{Relation, boolean, has_map};
use super::scope::{Attr, Scope, Visibility};
use crate::tree::{JoinOn, Query, SetOperator};

fn shifted(scope: &Scope, by: usize) -> Vec<Attr> {
    scope.attrs().map(|attr| Attr { column: attr.column + by, ..attr.clone() }).collect()
}

impl Analyzer<'_> {
    pub(super) fn join(&mut self, left: &Query, right: &Query, kind: JoinKind, on: &JoinOn) -> Result<Relation> {
        let ids = [left.id, right.id];
        let (mut left, mut right) = (self.query(left)?, self.query(right)?);
        let sides = [left.scope.clone(), Scope::new(shifted(&right.scope, left.width()))];
        let mut attrs = sides.iter().flat_map(|side| side.attrs()).cloned().collect::<Vec<_>>();
        let using: Vec<String> = match on {
            JoinOn::Using(names) => names.clone(),
            JoinOn::Natural => {
                // Here alone, Spark minds the case of names.
                let shared = |attr: &&Attr| {
                    sides[1].named(&attr.name).iter().any(|other| other.is_shown() && other.name == attr.name)
                };
                sides[0].shown().filter(shared).map(|attr| attr.name.to_string()).collect()
            }
            _ => Vec::new(),
        };
        let (mut pairs, mut conditions) = (Vec::new(), Vec::new());
        for name in &using {
            let missing = |error: Error| match error.condition() {
                "UNRESOLVED_COLUMN" => {
                    Error::new("UNRESOLVED_USING_COLUMN_FOR_JOIN", format!("`{name}` is not a column of both sides"))
                }
                _ => error,
            };
            let pair = [sides[0].require(name).map_err(missing)?, sides[1].require(name).map_err(missing)?];
            conditions.push(self.call("=", pair.map(Attr::expr))?);
            pairs.push(pair);
        }
        if let JoinOn::Condition(expression) = on {
            let direct = ids.into_iter().zip(&sides).filter_map(|(id, scope)| Some((id?, scope.clone())));
            let context = Context { scope: Scope::new(attrs.clone()), sides: direct.collect(), ..Context::default() };
            let renamed = |error: Error| Error::new("JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE", error.message());
            conditions.push(boolean(self.scalar(expression, &context)?).map_err(renamed)?);
        }
        let condition = left.folded(Expr::all(conditions));
        let mut joined = Relation::new(join_plan(left.plan(), right.plan(), kind, condition), self.zone);
        joined.file = left.file.filter(|_| right.file.is_none());
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            attrs.truncate(sides[0].attrs().count());
        }
        let mut keys = Vec::new();
        for [left, right] in pairs {
            keys.push(match kind {
                JoinKind::Right => right.clone(),
                JoinKind::Full => joined.attr(&left.name, self.call("coalesce", [left.expr(), right.expr()])?),
                _ => left.clone(),
            });
            attrs.retain(|attr| !keys.last().is_some_and(|key| key.is(attr)));
            let hidden = attrs.iter_mut().filter(|attr| attr.is(left) || attr.is(right));
            hidden.for_each(|attr| attr.visibility = Visibility::Qualified);
        }
        joined.rename([keys, attrs].concat());
        Ok(joined)
    }

    pub(super) fn lateral_join(
        &mut self,
        left: &Query,
        right: &Query,
        kind: JoinKind,
        on: &JoinOn,
    ) -> Result<Relation> {
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) || matches!(on, JoinOn::Using(_) | JoinOn::Natural) {
            return Err(Error::new(
                "INCOMPATIBLE_JOIN_TYPES",
                "a lateral join is an inner, cross or left join with ON",
            ));
        }
        let mut left = self.query(left)?;
        let (right, args) = self.enclosed(&left.scope, |analyzer| {
            let mut right = analyzer.query(right)?;
            if let JoinOn::Condition(expression) = on {
                let condition = analyzer.scalar(expression, &Context::of(&right))?;
                right.keep(condition)?;
            }
            Ok(right)
        })?;
        let (shown, ty) = (right.shown(), Type::array(Type::Struct(right.fields().into())));
        let subquery = Subquery { kind: SubqueryKind::Rows, plan: right.finish(), args };
        let first = left.width();
        left.generate(Expr::new(ExprKind::Subquery(Box::new(subquery)), ty), kind == JoinKind::Left);
        let added = shown.into_iter().zip(first..).map(|(attr, column)| Attr { column, ..attr });
        left.rename(left.scope.attrs().cloned().chain(added).collect());
        Ok(left)
    }

    pub(super) fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        left: &Query,
        right: &Query,
    ) -> Result<Relation> {
        let (left, right) = (self.query(left)?, self.query(right)?);
        let mut attrs = left.shown();
        let mut pairs = match operator {
            SetOperator::UnionByName { allow_missing } => self.by_name(&mut attrs, &right, allow_missing)?,
            _ => attrs.iter().zip(right.scope.shown()).map(|(a, b)| [a.expr(), b.expr()]).collect(),
        };
        if pairs.len() != attrs.len() || pairs.len() < right.scope.shown().count() {
            let message = format!("one side has {} columns and the other {}", attrs.len(), right.scope.shown().count());
            return Err(Error::new("NUM_COLUMNS_MISMATCH", message));
        }
        for (column, (attr, pair)) in attrs.iter_mut().zip(&mut pairs).enumerate() {
            // Structs that differ only in their fields' names match by position.
            let by_position = !matches!(operator, SetOperator::UnionByName { .. });
            let renamed = || Some(named_like(&pair[1].ty, &pair[0].ty)).filter(|ty| by_position && *ty == pair[0].ty);
            let ty = common_type(&pair[0].ty, &pair[1].ty).or_else(renamed).ok_or_else(|| {
                let message = format!(
                    "`{}` is {} on one side and {} on the other",
                    attr.name,
                    pair[0].ty.sql(),
                    pair[1].ty.sql()
                );
                Error::new("INCOMPATIBLE_COLUMN_TYPE", message)
            })?;
            *pair = pair.clone().map(|expr| coerce(expr, &ty));
            (attr.column, attr.ty) = (column, ty);
        }
        let types: Vec<_> = attrs.iter().map(|attr| attr.ty.clone()).collect();
        let left = left.project(pairs.iter().map(|pair| pair[0].clone()));
        let right = right.project(pairs.iter().map(|pair| pair[1].clone()));
        let plan = match operator {
            SetOperator::Intersect => self.compare_rows(left, right, JoinKind::Semi, all)?,
            SetOperator::Except => self.compare_rows(left, right, JoinKind::Anti, all)?,
            _ => Plan::new(Node::Union, vec![left, right], types),
        };
        let mut relation = Relation::new(plan, self.zone);
        if !all {
            relation.distinct(&attrs)?;
        }
        relation.rename(attrs);
        Ok(relation)
    }

    /// Pairs columns by name. `attrs` gains those that only the right side has.
    fn by_name(&self, attrs: &mut Vec<Attr>, right: &Relation, allow_missing: bool) -> Result<Vec<[Expr; 2]>> {
        let (left, mut pairs) = (Scope::new(attrs.clone()), Vec::new());
        for attr in left.shown() {
            left.require(&attr.name)?;
            pairs.push(match right.scope.named(&attr.name).is_empty() && allow_missing {
                true => [attr.expr(), Expr::null(attr.ty.clone())],
                false => {
                    let other = right.scope.require(&attr.name)?;
                    let shape = merged_shape(&attr.ty, &other.ty, allow_missing);
                    [self.arrange(attr.expr(), &shape)?, self.arrange(other.expr(), &shape)?]
                }
            });
        }
        for attr in right.scope.shown().filter(|attr| allow_missing && left.named(&attr.name).is_empty()) {
            attrs.push(attr.clone());
            pairs.push([Expr::null(attr.ty.clone()), attr.expr()]);
        }
        Ok(pairs)
    }

    /// Puts the fields of structs, also inside arrays, in the order of `shape`'s. Those that are missing are null.
    pub(super) fn arrange(&self, expr: Expr, shape: &Type) -> Result<Expr> {
        self.arrange_within(expr, shape, 0)
    }

    fn arrange_within(&self, expr: Expr, shape: &Type, depth: usize) -> Result<Expr> {
        match (&expr.ty, shape) {
            (own, _) if own == shape => Ok(expr),
            (Type::Struct(own), Type::Struct(fields)) => {
                let mut args = Vec::new();
                for field in fields.iter() {
                    let value = match find_field(own, &field.name) {
                        Some(at) => self.call("$field", [expr.clone(), Expr::literal(at, Type::Int)])?,
                        None => Expr::null(field.ty.clone()),
                    };
                    args.extend([
                        Expr::literal(&*field.name, Type::String),
                        self.arrange_within(value, &field.ty, depth)?,
                    ]);
                }
                self.call("when", [self.call("isnotnull", [expr])?, self.call("named_struct", args)?])
            }
            (Type::Array(own), Type::Array(element)) if element.is_nested() => {
                let body =
                    self.arrange_within(Expr::new(ExprKind::Variable(depth), (**own).clone()), element, depth + 1)?;
                let ty = body.ty.clone();
                self.call("transform", [expr, Expr::new(ExprKind::Lambda(depth, 1, Box::new(body)), ty)])
            }
            _ => Ok(expr),
        }
    }

    /// Keeps the left rows that the right side has, or lacks. With `counting`, the nth copy needs an nth copy.
    fn compare_rows(&self, left: Arc<Plan>, right: Arc<Plan>, kind: JoinKind, counting: bool) -> Result<Arc<Plan>> {
        if left.types.iter().any(has_map) {
            return Err(Error::new(
                "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
                "rows that hold maps cannot be compared",
            ));
        }
        let columns = |plan: &Plan, first: usize| -> Vec<Expr> {
            plan.types.iter().zip(first..).map(|(ty, at)| Expr::column(at, ty.clone())).collect()
        };
        let numbered = |plan: Arc<Plan>| -> Result<Arc<Plan>> {
            let ExprKind::Aggregate(call) = self.call("row_number", [])?.kind else { return Ok(plan) };
            let frame = Frame { start: Bound::Unbounded, end: Bound::Unbounded };
            let window = WindowCall { call: *call, partition: columns(&plan, 0), order: Vec::new(), frame };
            let mut relation = Relation::new(plan, self.zone);
            relation.apply(Node::Window(vec![window]), [Type::Int]);
            Ok(relation.plan())
        };
        let (left, right) = if counting { (numbered(left)?, numbered(right)?) } else { (left, right) };
        let pairs = columns(&left, 0).into_iter().zip(columns(&right, left.types.len()));
        let equal = pairs.map(|(a, b)| self.call("<=>", [a, b])).collect::<Result<_>>()?;
        Ok(join_plan(left, right, kind, Expr::all(equal)))
    }
}

fn join_plan(left: Arc<Plan>, right: Arc<Plan>, kind: JoinKind, condition: Expr) -> Arc<Plan> {
    let mut types = left.types.clone();
    if !matches!(kind, JoinKind::Semi | JoinKind::Anti) {
        types.extend(right.types.iter().cloned());
    }
    Plan::new(Node::Join { kind, condition }, vec![left, right], types)
}

/// The order of struct fields that both sides of a union by name take. Null where they cannot be matched.
fn merged_shape(left: &Type, right: &Type, allow_missing: bool) -> Type {
    match (left, right) {
        (Type::Array(a), Type::Array(b)) => Type::array(merged_shape(a, b, allow_missing)),
        (Type::Struct(a), Type::Struct(b)) => {
            let merged = |field: &Field| match find_field(b, &field.name) {
                Some(at) => Field::new(&field.name, merged_shape(&field.ty, &b[at].ty, allow_missing)),
                None => field.clone(),
            };
            let extra = b.iter().filter(|field| find_field(a, &field.name).is_none()).cloned();
            let fields: Vec<_> = a.iter().map(merged).chain(extra).collect();
            if allow_missing || (fields.len() == a.len() && a.len() == b.len()) {
                Type::Struct(fields.into())
            } else {
                Type::Null
            }
        }
        _ => left.clone(),
    }
}
