//! Window definitions and sort keys.

use sluice_model::{Error, Result};

use super::parser::{Nesting, Parser, SET_OPERATORS, unquote};
use crate::tree::{Edge, FrameSpec, Order, Window};

impl Parser<'_> {
    pub(super) fn order(&mut self) -> Result<Order> {
        let expression = self.expression()?;
        let descending = self.take_any("ASC DESC") == Some("DESC");
        let nulls_first = self.take("NULLS FIRST") || (!self.take("NULLS LAST") && !descending);
        Ok(Order { expression, descending, nulls_first })
    }

    /// Looks ahead for the `WINDOW` clause of the `SELECT` that starts here, since uses come before definitions.
    pub(super) fn find_windows(&mut self) -> Result<()> {
        self.windows.clear();
        let ends = |ahead: usize| {
            let excepts_columns = self.peek(ahead.saturating_sub(1)).is("*");
            self.peek(ahead).is("|>") || (self.peek(ahead).is_any(SET_OPERATORS) && !excepts_columns)
        };
        let starts = |ahead: &usize| self.peek(*ahead).is("WINDOW") && self.peek(ahead + 2).is("AS");
        let Some(mut ahead) = self.level().take_while(|ahead| !ends(*ahead)).find(starts) else { return Ok(()) };
        loop {
            let name = unquote(self.peek(ahead + 1));
            if self.windows.insert(name.to_lowercase(), self.position + ahead + 3).is_some() {
                return Err(Error::new("INVALID_SQL_SYNTAX", format!("the window `{name}` is defined twice")));
            }
            ahead = self.after(ahead + 3);
            if !self.peek(ahead).is(",") {
                return Ok(());
            }
        }
    }

    /// Checks and passes the clause that [`Self::find_windows`] found.
    pub(super) fn window_clause(&mut self) -> Result<()> {
        let definition = |p: &mut Self| p.name().and_then(|_| p.expect("AS")).and_then(|()| p.window());
        self.clause("WINDOW", |p| p.list(definition)).map(drop)
    }

    /// What follows `OVER`.
    pub(super) fn window(&mut self) -> Result<Window> {
        if !self.sees("(") {
            return self.named_window();
        }
        self.bracketed(|p| {
            if p.peek(0).is_name() && p.peek(1).is(")") {
                return p.named_window();
            }
            let mut window = Window::default();
            if p.take("PARTITION BY") || p.take("DISTRIBUTE BY") || p.take("CLUSTER BY") {
                window.partition = p.list(Self::expression)?;
            }
            if p.take("ORDER BY") || p.take("SORT BY") {
                window.order = p.list(Self::order)?;
            }
            if let Some(unit) = p.take_any("ROWS RANGE") {
                let between = p.take("BETWEEN");
                let start = p.edge("UNBOUNDED PRECEDING")?;
                let end = match between {
                    true => p.expect("AND").and_then(|()| p.edge("UNBOUNDED FOLLOWING"))?,
                    false => Edge::Current,
                };
                window.frame = Some(FrameSpec { rows: unit == "ROWS", start, end });
            }
            Ok(window)
        })
    }

    /// Reads the definition where it stands, and comes back.
    fn named_window(&mut self) -> Result<Window> {
        let name = self.name()?;
        let Some(&start) = self.windows.get(&name.to_lowercase()) else {
            return Err(Error::new("MISSING_WINDOW_SPECIFICATION", format!("no WINDOW clause defines `{name}`")));
        };
        let back = std::mem::replace(&mut self.position, start);
        self.copy(self.after(0), 1)?;
        let window = self.nested(Nesting::UnresolvedExpr, Self::window)?;
        self.position = back;
        Ok(window)
    }

    fn edge(&mut self, unbounded: &str) -> Result<Edge> {
        if self.sees("UNBOUNDED") {
            return self.expect(unbounded).map(|()| Edge::Unbounded);
        }
        if self.take("CURRENT ROW") {
            return Ok(Edge::Current);
        }
        let offset = self.expression()?;
        match self.take_any("PRECEDING FOLLOWING") {
            Some("PRECEDING") => Ok(Edge::Preceding(offset)),
            Some(_) => Ok(Edge::Following(offset)),
            None => Err(self.expected("PRECEDING or FOLLOWING")),
        }
    }
}
