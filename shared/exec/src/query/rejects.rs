//! Makes the rows of a table of rejected rows in the very run that drops them.

use std::cell::RefCell;
use std::rc::Rc;

use sluice_builtins::Env;
use sluice_model::{Error, Input, Node, Plan, Result};

use crate::array::{Batch, Batches};
use crate::io::skipping::Filters;
use crate::query::run::Run;

pub struct Rejects<'a> {
    /// The node of the flow's own expectations. Those of the views that it reads are below it.
    expectations: &'a Plan,
    /// See [`sluice_model::Flow::rejects`].
    plan: &'a Plan,
    /// The columns of the dropped rows that `plan` reads.
    pub needed: Vec<bool>,
    take: &'a dyn Fn(Batch) -> Result<()>,
}

impl<'a> Rejects<'a> {
    /// `take` is given the rows that `plan` makes of those that `flow` drops.
    pub fn new(flow: &'a Plan, plan: &'a Plan, env: &Rc<Env>, take: &'a dyn Fn(Batch) -> Result<()>) -> Result<Self> {
        let mut from_the_top = std::iter::successors(Some(flow), |plan| plan.inputs.first().map(|input| &**input));
        let expectations = from_the_top.find(|plan| matches!(plan.node, Node::Expect(_)));
        let expectations = expectations.ok_or_else(|| Error::internal("a flow drops rows and has no expectation"))?;

        let needed = RefCell::default();
        let leaf = |_: &Input, wanted: &[bool], _: &Filters, _: &Rc<Env>| -> Result<Batches<'static>> {
            needed.replace(wanted.to_vec());
            Ok(Box::new(std::iter::empty()))
        };
        drop(Run::new(env.clone(), &leaf).start(plan)?);
        Ok(Self { expectations, plan, needed: needed.take(), take })
    }

    pub fn come_from(&self, expectations: &Plan) -> bool {
        std::ptr::eq(self.expectations, expectations)
    }

    pub fn add(&self, dropped: &Batch, env: &Rc<Env>) -> Result<()> {
        let leaf = |_: &Input, _: &[bool], _: &Filters, _: &Rc<Env>| -> Result<Batches<'static>> {
            Ok(Box::new(std::iter::once(Ok(dropped.clone()))))
        };
        let run = Run::new(env.clone(), &leaf);
        run.start(self.plan)?.try_for_each(|batch| (self.take)(batch?))
    }
}
