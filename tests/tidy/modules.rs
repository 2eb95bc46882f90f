//! Reads a crate's modules, and finds the module that defines each name that another one uses.
//!
//! Only names count. A method call is not traced to its `impl` block, since that would take the compiler.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::{Attribute, Expr, ImplItem, Item, UseTree, Visibility, visit, visit::Visit};

/// Each file's text, by its path from the crate's `src`.
pub type Sources = BTreeMap<String, String>;

/// The segments of a path such as `crate::a::B`.
type Segments = Vec<String>;

const GLOB: &str = "*";

#[derive(Default)]
pub struct Module {
    /// From the crate's root, whose own path is empty.
    pub path: Segments,
    pub file: String,
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, with the path that it stands for.
    imported: Vec<(String, Segments)>,
    /// The paths in the code and in private imports. A re-export alone is not among them.
    used: BTreeSet<Segments>,
}

/// One module's use of a name that another defines.
pub struct Dependency<'a> {
    pub from: &'a Module,
    pub to: &'a Module,
    pub name: &'a str,
}

/// A crate without its `#[cfg(test)]` code.
pub struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    pub fn parse(sources: &Sources) -> Self {
        let mut this = Self(BTreeMap::new());
        this.add_file(sources, Vec::new(), ["lib.rs".into(), "main.rs".into()]);
        this
    }

    fn add_file(&mut self, sources: &Sources, path: Segments, candidates: [String; 2]) {
        let found = candidates.iter().find_map(|file| sources.get_key_value(file));
        let (file, text) = found.unwrap_or_else(|| panic!("neither of {candidates:?} exists"));
        let parsed = syn::parse_file(text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.add_module(sources, path, file, &parsed.items);
    }

    fn add_module(&mut self, sources: &Sources, path: Segments, file: &str, items: &[Item]) {
        let mut module = Module { path: path.clone(), file: file.into(), ..Module::default() };
        for item in items.iter().filter(|item| !is_for_tests(outline(item).0)) {
            let Item::Mod(child) = item else {
                module.defined.extend(outline(item).1.map(ToString::to_string));
                module.visit_item(item);
                continue;
            };
            let path = [path.as_slice(), &[child.ident.to_string()]].concat();
            let stem = path.join("/");
            match &child.content {
                Some((_, items)) => self.add_module(sources, path, file, items),
                None => self.add_file(sources, path, [format!("{stem}.rs"), format!("{stem}/mod.rs")]),
            }
        }
        self.0.insert(path, module);
    }

    /// Every use of a name from another file.
    pub fn dependencies(&self) -> impl Iterator<Item = Dependency<'_>> {
        self.0.values().flat_map(move |from| {
            from.used.iter().filter_map(move |path| {
                let to = self.definer(&from.path, path, &[]).filter(|to| to.file != from.file)?;
                Some(Dependency { from, to, name: path.last()? })
            })
        })
    }

    /// The module that defines what `path` means in `scope`. `None` for a module, or a name of another crate.
    ///
    /// `trail` holds the imports that led here, as two modules may import each other's names with `*`.
    fn definer(&self, scope: &[String], path: &[String], trail: &[(&[String], &str)]) -> Option<&Module> {
        let (module, (first, rest)) = (self.0.get(scope)?, path.split_first()?);
        let child = [scope, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.definer(&[], rest, trail),
            "self" => self.definer(scope, rest, trail),
            "super" => self.definer(scope.split_last()?.1, rest, trail),
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.definer(&child, rest, trail),
            name if module.defined.contains(name) => Some(module),
            name if trail.contains(&(scope, name)) => None,
            name => {
                let trail = [trail, &[(scope, name)]].concat();
                let through = |alias: &str, tail: &[String]| {
                    let mut imports = module.imported.iter().filter(|(known, _)| known == alias);
                    imports
                        .find_map(|(_, head)| self.definer(scope, &[head.as_slice(), tail].concat(), &trail))
                };
                through(name, rest).or_else(|| through(GLOB, path))
            }
        }
    }
}

impl Module {
    /// A single name in lower case is taken for a variable, unless it is called.
    fn add_use(&mut self, path: Segments, is_called: bool) {
        if is_called
            || path.len() > 1
            || path.first().is_some_and(|name| name.starts_with(char::is_uppercase))
        {
            self.used.insert(path);
        }
    }

    fn add_imports(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let join = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
            true => prefix.to_vec(),
            false => [prefix, &[name.to_string()]].concat(),
        };
        let (name, path) = match tree {
            UseTree::Path(step) => return self.add_imports(&join(&step.ident), &step.tree, is_reexport),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_imports(prefix, tree, is_reexport));
            }
            UseTree::Glob(_) => return self.imported.push((GLOB.into(), prefix.to_vec())),
            UseTree::Name(leaf) => (join(&leaf.ident).pop().unwrap(), join(&leaf.ident)),
            UseTree::Rename(leaf) => (leaf.rename.to_string(), join(&leaf.ident)),
        };
        self.used.extend((!is_reexport).then(|| path.clone()));
        self.imported.push((name, path));
    }

    /// A macro's input has no grammar, so paths are picked from its tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let is = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
        let mut rest = tokens.as_slice();
        while let [first, tail @ ..] = rest {
            rest = tail;
            match (first, tail) {
                (TokenTree::Group(group), _) => self.add_tokens(group.stream()),
                (TokenTree::Ident(name), _) => {
                    let mut path = vec![name.to_string()];
                    while let [one, two, TokenTree::Ident(name), tail @ ..] = rest
                        && is(one, ':')
                        && is(two, ':')
                    {
                        path.push(name.to_string());
                        rest = tail;
                    }
                    self.add_use(path, matches!(rest.first(), Some(TokenTree::Group(_))));
                }
                (dot, [TokenTree::Ident(_), after_member @ ..]) if is(dot, '.') => rest = after_member,
                (TokenTree::Punct(_) | TokenTree::Literal(_), _) => {}
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_use(segments(path), false);
        visit::visit_path(self, path);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(function) = &*call.func {
            self.add_use(segments(&function.path), true);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

/// An item's attributes, and the name that it defines.
#[expect(clippy::wildcard_enum_match_arm, reason = "the workspace has no other kind of item")]
fn outline(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Impl(item) => (&item.attrs, None),
        Item::Mod(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .any(|it| it.path().is_ident("cfg") && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}
