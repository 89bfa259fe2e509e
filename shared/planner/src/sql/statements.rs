//! The statements of a pipeline's SQL file. A statement's query is left for the caller to read.

use std::collections::BTreeMap;

use sluice_model::{Error, OnViolation, Origin, Result};

use super::parser::Parser;
use super::tokens::Kind;
use crate::definitions::{ColumnDeclaration, Declaration, Declared, Rule};

const REMEDY: &str = "A pipeline's file holds CREATE MATERIALIZED VIEW, CREATE STREAMING TABLE, CREATE FLOW, \
    CREATE [TEMPORARY] VIEW, SET and USE.";

/// With the older words of Databricks.
const DATASETS: [(&str, Declared); 9] = [
    ("MATERIALIZED VIEW", Declared::MaterializedView),
    ("LIVE TABLE", Declared::MaterializedView),
    ("STREAMING TABLE", Declared::StreamingTable),
    ("STREAMING LIVE TABLE", Declared::StreamingTable),
    ("INCREMENTAL LIVE TABLE", Declared::StreamingTable),
    ("LIVE VIEW", Declared::TemporaryView),
    ("STREAMING LIVE VIEW", Declared::TemporaryView),
    ("INCREMENTAL LIVE VIEW", Declared::TemporaryView),
    ("VIEW", Declared::View),
];

pub(super) enum Statement {
    /// A query follows, unless this is a streaming table with flows of its own.
    Dataset(Box<Declaration>),
    /// A query follows, or the clauses of AUTO CDC if it `merges`.
    Flow {
        name: Vec<String>,
        target: Vec<String>,
        once: bool,
        merges: bool,
    },
    Set(String, String),
    /// None after a choice of catalog: there is only one.
    Use(Option<String>),
}

impl Parser<'_> {
    pub(super) fn statement(&mut self, at: &Origin) -> Result<Statement> {
        if self.take("CREATE") {
            return self.create(at);
        }
        if self.sees("AUTO CDC") || self.sees("APPLY CHANGES") {
            return self.flow_head(None);
        }
        if self.peek(2).kind != Kind::End
            && !self.peek(2).is_any("= .")
            && (self.take("SET CATALOG") || self.take("USE CATALOG"))
        {
            return self.finish(Self::option_value).map(|_| Statement::Use(None));
        }
        if self.take("SET TIME ZONE") {
            return Ok(Statement::Set("spark.sql.session.timeZone".to_owned(), self.finish(Self::text)?));
        }
        if self.take("SET") {
            return self.set();
        }
        if self.take("USE") {
            if self.peek(1).is_name() {
                self.take_any("NAMESPACE DATABASE SCHEMA");
            }
            return match self.finish(Self::qualified)?.as_slice() {
                [database] | [_, database] => Ok(Statement::Use(Some(database.clone()))),
                _ => Err(Error::unsupported("nested namespaces")),
            };
        }
        Err(self.refusal(""))
    }

    fn refusal(&self, before: &str) -> Error {
        let token = self.peek(0);
        let remedy = match token.kind {
            Kind::Word if token.is_any("INSERT MERGE") => {
                "Append with CREATE FLOW f AS INSERT INTO t BY NAME SELECT …."
            }
            Kind::Word if token.is("TABLE") => "Use CREATE MATERIALIZED VIEW or CREATE STREAMING TABLE.",
            Kind::Word => REMEDY,
            _ => return self.expected("a statement"),
        };
        Error::unsupported(format!("`{before}{}` in a pipeline", token.text.to_uppercase())).advise(remedy)
    }

    /// The value is the rest of the statement as written: as in Spark, its quotes are a part of it.
    fn set(&mut self) -> Result<Statement> {
        if self.peek(0).is_any("VAR VARIABLE") && self.peek(1).is_name() {
            return Err(Error::unsupported("SQL variables").advise("Use SET name = value, and read it as ${name}."));
        }
        let text = self.source.get(self.peek(0).start..).unwrap_or_default();
        while !self.at_end() {
            if self.peek(0).kind == Kind::Unclosed {
                return Err(self.expected("a value"));
            }
            self.advance();
        }
        match text.split_once('=').map(|(key, value)| (without_backticks(key), without_backticks(value))) {
            Some((key, value)) if !key.is_empty() => Ok(Statement::Set(key.to_owned(), value.to_owned())),
            _ => {
                Err(Error::new("INVALID_SET_SYNTAX", "SET needs a name and a value").advise("Write SET name = value."))
            }
        }
    }

    fn create(&mut self, at: &Origin) -> Result<Statement> {
        // Every run declares each dataset anew, so these words and IF NOT EXISTS change nothing.
        if !self.take("OR REPLACE") {
            self.take("OR REFRESH");
        }
        if self.take("FLOW") {
            return self.flow();
        }
        // A private table is stored like any other.
        let private = self.take_any("PRIVATE TEMPORARY TEMP").is_some();
        let kind = match DATASETS.into_iter().find(|(words, _)| self.take(words)) {
            Some((_, Declared::View)) if private => Declared::TemporaryView,
            Some((_, kind)) => kind,
            None => return Err(self.refusal("CREATE ")),
        };
        self.take("IF NOT EXISTS");
        let name = self.dataset_name()?;
        let typed = matches!(kind, Declared::MaterializedView | Declared::StreamingTable);
        let mut dataset = Declaration {
            name,
            database: None,
            kind,
            columns: Vec::new(),
            rules: Vec::new(),
            comment: None,
            properties: BTreeMap::new(),
            partition_by: Vec::new(),
            cluster_by: Vec::new(),
            format: None,
            options: BTreeMap::new(),
            at: at.clone(),
        };
        if self.sees("(") && !self.is_query(1) {
            self.bracketed_list(|p| {
                if !p.sees_rule() {
                    dataset.columns.push(p.column_declaration(typed)?);
                }
                while p.sees_rule() {
                    dataset.rules.push(p.rule()?);
                }
                Ok(())
            })?;
        }
        if dataset.columns.windows(2).any(|pair| pair[0].ty.is_some() != pair[1].ty.is_some()) {
            return Err(Error::new("PARSE_SYNTAX_ERROR", "some columns have a type and some have none"));
        }
        self.dataset_clauses(&mut dataset, typed)?;
        if (self.take("AS") || kind != Declared::StreamingTable) && self.at_end() {
            return Err(self.expected("a query"));
        }
        Ok(Statement::Dataset(Box::new(dataset)))
    }

    fn dataset_name(&mut self) -> Result<Vec<String>> {
        let name = self.qualified()?;
        if name.len() > 3 { Err(Error::unsupported("nested namespaces")) } else { Ok(name) }
    }

    fn flow(&mut self) -> Result<Statement> {
        let name = self.dataset_name()?;
        self.clause("COMMENT", Self::text)?;
        self.expect("AS")?;
        self.flow_head(Some(name))
    }

    /// A flow with no name of its own has its target's.
    fn flow_head(&mut self, name: Option<Vec<String>>) -> Result<Statement> {
        let merges = self.take("AUTO CDC") || self.take("APPLY CHANGES");
        let known = merges || self.take("INSERT");
        let mut once = self.take("ONCE");
        if !known || !self.take("INTO") {
            return Err(Error::unsupported("this kind of flow")
                .advise("Write AS INSERT INTO t BY NAME, or AS AUTO CDC INTO t."));
        }
        once |= self.peek(1).is_name() && !self.peek(1).is_any("BY FROM") && self.take("ONCE");
        self.take("TABLE");
        let target = self.dataset_name()?;
        if !merges && !self.take("BY NAME") {
            return Err(self.expected("`BY NAME`").advise("A flow matches its columns to the table's by their names."));
        }
        Ok(Statement::Flow { name: name.unwrap_or_else(|| target.clone()), target, once, merges })
    }

    fn sees_rule(&self) -> bool {
        self.sees("CONSTRAINT") && self.peek(2).is("EXPECT")
    }

    fn rule(&mut self) -> Result<Rule> {
        self.expect("CONSTRAINT")?;
        let name = self.name()?;
        self.expect("EXPECT")?;
        let condition = self.bracketed(Self::expression)?;
        let on_violation = match self.take("ON VIOLATION") {
            false => OnViolation::Keep,
            true if self.take("DROP ROW") => OnViolation::Drop,
            true if self.take("FAIL UPDATE") => OnViolation::Fail,
            true => return Err(self.expected("`DROP ROW` or `FAIL UPDATE`")),
        };
        Ok(Rule { name, condition, on_violation })
    }

    fn column_declaration(&mut self, typed: bool) -> Result<ColumnDeclaration> {
        let refusal = |word: &str| Error::unsupported(format!("{} in a list of columns", word.to_uppercase()));
        let table_constraint = (self.sees("CONSTRAINT") && self.peek(2).is_any("CHECK PRIMARY FOREIGN UNIQUE"))
            || ["CHECK (", "UNIQUE (", "PRIMARY KEY", "FOREIGN KEY"].iter().any(|words| self.sees(words));
        if table_constraint {
            return Err(refusal(self.peek(0).text).advise("Use CONSTRAINT name EXPECT (condition)."));
        }
        let name = self.name()?;
        let ty = if typed && !self.peek(0).is_any(", ) COMMENT") { Some(self.data_type()?) } else { None };
        let mut column = ColumnDeclaration { name, ty, comment: None, not_null: false };
        loop {
            if typed && self.take("NOT NULL") {
                column.not_null = true;
            } else if self.take("COMMENT") {
                column.comment = Some(self.text()?);
            } else if !self.sees_rule()
                && self.peek(0).is_any("DEFAULT GENERATED CONSTRAINT CHECK PRIMARY UNIQUE REFERENCES MASK")
            {
                return Err(refusal(self.peek(0).text).advise("Compute or check the column in the query."));
            } else {
                return Ok(column);
            }
        }
    }

    fn dataset_clauses(&mut self, dataset: &mut Declaration, stored: bool) -> Result<()> {
        let known = if stored { "COMMENT TBLPROPERTIES USING PARTITIONED CLUSTER" } else { "COMMENT TBLPROPERTIES" };
        let mut seen = Vec::new();
        while let Some(word) = self.take_any(known) {
            if seen.contains(&word) {
                return Err(Error::new("DUPLICATE_CLAUSES", format!("the statement has two {word} clauses")));
            }
            seen.push(word);
            match word {
                "COMMENT" => dataset.comment = Some(self.text()?),
                "TBLPROPERTIES" => dataset.properties = self.properties()?,
                "USING" => dataset.format = Some(self.qualified()?.join(".")),
                "PARTITIONED" => dataset.partition_by = self.layout_columns(word)?,
                _ if self.take("BY AUTO") => {}
                _ => dataset.cluster_by = self.layout_columns(word)?,
            }
        }
        match self.take_any("LOCATION OPTIONS CLUSTERED SKEWED STORED ROW DEFAULT SCHEDULE USING PARTITIONED CLUSTER") {
            Some(word) => Err(Error::unsupported(format!("the {word} clause on this dataset")).advise("Remove it.")),
            None => Ok(()),
        }
    }

    fn layout_columns(&mut self, clause: &str) -> Result<Vec<String>> {
        self.expect("BY")?;
        self.bracketed_list(|p| match p.peek(1).is_any(", )") {
            true => p.name(),
            false => Err(Error::unsupported(format!("anything but names of columns in {clause} BY"))
                .advise("Compute a column in the query, and name it here.")),
        })
    }

    fn properties(&mut self) -> Result<BTreeMap<String, String>> {
        let mut properties = BTreeMap::new();
        self.bracketed_list(|p| {
            let key = if p.peek(0).kind == Kind::Text { p.one_text()? } else { p.qualified()?.join(".") };
            p.take("=");
            match properties.insert(key.clone(), p.option_value()?) {
                Some(_) => Err(Error::new("DUPLICATE_KEY", format!("TBLPROPERTIES has '{key}' twice"))),
                None => Ok(()),
            }
        })?;
        Ok(properties)
    }
}

fn without_backticks(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).filter(|inner| !inner.contains('`')).unwrap_or(text)
}
