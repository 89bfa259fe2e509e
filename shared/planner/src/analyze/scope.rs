//! The names that a relation's columns go by.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use rpds::{HashTrieMap, Vector};
use sluice_model::{Error, Expr, Result, Type, nearest, same_name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Shown,
    /// `_metadata`: found by name, but not by `*`.
    Metadata,
    /// One side's key of a `USING` join: found only with its table's name.
    Qualified,
}

#[derive(Clone, Debug)]
pub struct Attr {
    pub name: Rc<str>,
    pub qualifier: Rc<[String]>,
    pub column: usize,
    pub ty: Type,
    pub visibility: Visibility,
    /// Shared by every attribute that passes this one on unchanged, which is how `df.column` finds it again.
    pub identity: Rc<()>,
}

impl Attr {
    pub fn new(name: &str, column: usize, ty: Type) -> Self {
        let (qualifier, visibility) = (Rc::from([]), Visibility::Shown);
        Self { name: name.into(), qualifier, column, ty, visibility, identity: Rc::new(()) }
    }

    pub fn expr(&self) -> Expr {
        Expr::column(self.column, self.ty.clone())
    }

    pub fn is(&self, other: &Attr) -> bool {
        Rc::ptr_eq(&self.identity, &other.identity)
    }

    pub fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }

    pub fn is_qualified_by(&self, parts: &[String]) -> bool {
        parts.len() <= self.qualifier.len()
            && parts.iter().rev().zip(self.qualifier.iter().rev()).all(|(a, b)| same_name(a, b))
    }
}

/// The places of the attributes, by lower-case name.
type Index = HashTrieMap<String, Vec<usize>>;

/// Every step of a DataFrame keeps its scope, so one that is made by [`Scope::with`] shares what has not changed.
#[derive(Debug, Default)]
pub struct Scope {
    attrs: Vector<Attr>,
    /// The places of those that `*` does not show.
    hidden: Vec<usize>,
    searches: Cell<usize>,
    index: OnceCell<Index>,
}

fn note(index: &mut Index, attr: &Attr, at: usize) {
    let name = attr.name.to_lowercase();
    match index.get_mut(&name) {
        Some(places) => places.push(at),
        None => index.insert_mut(name, vec![at]),
    }
}

impl Scope {
    pub fn new(attrs: impl IntoIterator<Item = Attr>) -> Rc<Self> {
        let attrs: Vector<_> = attrs.into_iter().collect();
        let hidden = attrs.iter().enumerate().filter(|(_, attr)| !attr.is_shown()).map(|(at, _)| at).collect();
        Rc::new(Self { attrs, hidden, ..Self::default() })
    }

    pub fn attrs(&self) -> impl Iterator<Item = &Attr> {
        self.attrs.iter()
    }

    pub fn shown(&self) -> impl Iterator<Item = &Attr> {
        self.attrs().filter(|attr| attr.is_shown())
    }

    pub fn hidden(&self, visibility: Visibility) -> impl Iterator<Item = &Attr> {
        self.hidden.iter().map(|at| &self.attrs[*at]).filter(move |attr| attr.visibility == visibility)
    }

    /// What a projection of every column passes on.
    pub fn projected(self: &Rc<Self>) -> Rc<Self> {
        match self.hidden(Visibility::Qualified).next() {
            Some(_) => Self::new(self.attrs().filter(|attr| attr.visibility != Visibility::Qualified).cloned()),
            None => self.clone(),
        }
    }

    /// Puts each shown attribute in the place of one of the same name, or with no place, last.
    pub fn with(&self, changes: impl IntoIterator<Item = (Option<usize>, Attr)>) -> Rc<Self> {
        let (mut attrs, mut index) = (self.attrs.clone(), self.index().clone());
        for (place, attr) in changes {
            match place {
                Some(at) => _ = attrs.set_mut(at, attr),
                None => {
                    note(&mut index, &attr, attrs.len());
                    attrs.push_back_mut(attr);
                }
            }
        }
        Rc::new(Self { attrs, hidden: self.hidden.clone(), index: index.into(), ..Self::default() })
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::new();
            self.attrs().enumerate().for_each(|(at, attr)| note(&mut index, attr, at));
            index
        })
    }

    /// Most scopes are searched once or twice, and only the others are worth an index.
    pub fn places(&self, name: &str) -> Vec<(usize, &Attr)> {
        if self.index.get().is_none() && self.searches.replace(self.searches.get() + 1) < 8 {
            return self.attrs().enumerate().filter(|(_, attr)| same_name(&attr.name, name)).collect();
        }
        self.index().get(&name.to_lowercase()).into_iter().flatten().map(|at| (*at, &self.attrs[*at])).collect()
    }

    pub fn named(&self, name: &str) -> Vec<&Attr> {
        self.places(name).into_iter().map(|(_, attr)| attr).collect()
    }

    /// The column that a dotted name starts with, and the fields that follow it.
    pub fn find<'p>(&self, parts: &'p [String]) -> Result<Option<(&Attr, &'p [String])>> {
        for shown in [true, false] {
            for count in (0..parts.len().min(4)).rev() {
                let mut found = self.named(&parts[count]);
                found.retain(|attr| {
                    attr.is_shown() == shown
                        && attr.is_qualified_by(&parts[..count])
                        && (count > 0 || attr.visibility != Visibility::Qualified)
                });
                match found.as_slice() {
                    [] => {}
                    [first, rest @ ..] if rest.iter().all(|attr| attr.is(first) && attr.column == first.column) => {
                        return Ok(Some((first, &parts[count + 1..])));
                    }
                    _ => return Err(ambiguous(&parts.join("."))),
                }
            }
        }
        Ok(None)
    }

    pub fn require(&self, name: &str) -> Result<&Attr> {
        let parts = [name.to_owned()];
        self.find(&parts)?.map(|(attr, _)| attr).ok_or_else(|| self.unresolved(&parts))
    }

    pub fn unresolved(&self, parts: &[String]) -> Error {
        let error = Error::new("UNRESOLVED_COLUMN", format!("there is no column `{}`", parts.join(".")));
        match nearest(parts.last().map_or("", String::as_str), self.shown().map(|attr| &*attr.name)) {
            Some(near) => error.advise(format!("Did you mean `{near}`?")),
            None => error,
        }
    }
}

pub fn ambiguous(name: &str) -> Error {
    Error::new("AMBIGUOUS_REFERENCE", format!("`{name}` could be more than one column"))
        .advise("Put its table's name before it, or rename one of them.")
}
