//! What of one version of a unit can reach its object, and what must be seen to compile in silence.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

use super::inert::Inert;
use super::outline::{Item, Outline};
use crate::graph::paths::tidy;
use crate::hash::{self, Hash, Hasher};
use crate::reuse::flags::Sensitivity;
use crate::reuse::positions::Seen;
use crate::source::preprocess::{Findings, Preprocessor, Result, Storage, Unit};

pub struct Version<'a> {
    outline: Outline<'a>,
    pub preprocessor: Preprocessor<'a>,
    sensitivity: Sensitivity,
    /// Of the files as the depfile lists them, if that is an output.
    listing: Hash,
}

/// All that is remembered of a version.
#[derive(Clone)]
pub struct Fingerprint {
    /// Two versions with the same one give the same outputs.
    pub hash: Hash,
    /// A few bits of the label and of the tokens of each declaration in its own headers that counts. They
    /// only serve to say why a unit is compiled, which would otherwise need the version to be read again.
    sketch: Arc<[[u16; 2]]>,
}

fn sketch(item: &Item) -> [u16; 2] {
    [hash::of_name(item.label) as u16, item.tokens as u16]
}

fn why(item: &Item) -> &'static str {
    if item.is_used {
        "which the unit may use"
    } else {
        "which can change debug information even when unused"
    }
}

fn name(item: &Item) -> String {
    match item.label {
        b"" => format!("code in {}", tidy(item.file).as_bstr()),
        label => format!("`{}` in {}", label.as_bstr(), tidy(item.file).as_bstr()),
    }
}

/// The first macro that one version expands and the other does not, or not alike.
fn redefined<'a>(one: &Findings<'a>, other: &Findings) -> Option<(bool, &'a [u8])> {
    let different =
        one.expanded.iter().filter(|&(hash, definition)| other.expanded.get(hash) != Some(definition));
    different.map(|(hash, &(name, _))| (!other.expanded.contains_key(hash), name)).min()
}

impl<'a> Version<'a> {
    /// It is only good if no question is added to `questions`.
    pub fn read(
        unit: Unit<'a>,
        storage: &'a Storage,
        sensitivity: Sensitivity,
        questions: &mut Vec<BString>,
    ) -> Result<Self> {
        let mut preprocessor = Preprocessor::new(unit, storage)?;
        let outline = Outline::of(&mut preprocessor, sensitivity);
        questions.append(&mut preprocessor.findings.questions);
        let listing = if sensitivity.lists_files { preprocessor.includes.listing() } else { 0 };
        Ok(Self { outline: outline?, preprocessor, sensitivity, listing })
    }

    /// The items that can leave a trace, each with its tokens, and its place if that can too.
    fn effects(&self) -> impl Iterator<Item = (&Item<'a>, [Hash; 2])> {
        let Sensitivity { has_debug_info, tracks_variables, is_clang, .. } = self.sensitivity;
        let tracks_variables =
            tracks_variables || has_debug_info && !is_clang && self.outline.follows_numbers;
        self.outline.items.iter().filter_map(move |item| {
            let counts = item.has_qualifier && self.outline.may_stack_qualifiers
                || item.is_used
                || tracks_variables
                || has_debug_info && item.form != Some(Inert::Prototype);
            let is_placed = match self.outline.positions_seen {
                // A class is described with all its members, and where they are.
                _ if has_debug_info => item.is_used || item.form == Some(Inert::Member),
                Seen::All => item.is_used,
                Seen::OfUnnamedTypes => item.may_have_unnamed_type,
                Seen::None => false,
            };
            counts.then_some((item, [item.tokens, if is_placed { item.place } else { 0 }]))
        })
    }

    /// The numbers of the classes with a member that the unit does not define. Clang warns of an unused field
    /// only in a class that has none.
    fn unfinished_classes(&self) -> Vec<u32> {
        let members =
            self.outline.items.iter().filter(|item| {
                self.sensitivity.is_clang && !item.is_used && item.form == Some(Inert::Member)
            });
        let mut classes: Vec<u32> = members.map(|member| member.class).collect();
        classes.sort_unstable();
        classes.dedup();
        classes
    }

    fn named_in_headers(&self) -> impl Iterator<Item = &Item<'a>> {
        self.effects()
            .map(|(item, _)| item)
            .filter(|item| item.layout_context != 0 && !item.in_main_file && !item.label.is_empty())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut hasher = Hasher::default();
        for (_, [tokens, place]) in self.effects() {
            hasher.hash(tokens).hash(place);
        }
        for class in self.unfinished_classes() {
            hasher.number(class);
        }
        if self.sensitivity.has_debug_info || self.outline.positions_seen != Seen::None {
            hasher.hash(self.preprocessor.includes.name_history());
        }
        if self.sensitivity.checksums_files {
            hasher.bytes(&self.preprocessor.findings.inclusions[0].source.digest.0);
        }
        Fingerprint {
            hash: hasher.hash(self.listing).finish(),
            sketch: self.named_in_headers().map(sketch).collect(),
        }
    }

    /// Each must have been seen to compile in silence, in this unit or another, before the unit is skipped.
    pub fn needed_contexts(&self) -> Vec<Hash> {
        self.contexts(|item| !item.is_used)
    }

    /// What a silent compile of this version vouches for. In C++ a prototype's types can give it internal
    /// linkage, and it then draws a warning only where it is unused.
    pub fn held_contexts(&self) -> Vec<Hash> {
        let is_cxx = self.preprocessor.dialect().is_cxx;
        self.contexts(|item| {
            item.form.is_some_and(|form| !(is_cxx && form == Inert::Prototype && item.is_used))
        })
    }

    fn contexts(&self, counts: impl Fn(&Item) -> bool) -> Vec<Hash> {
        let (mut contexts, mut own) = (self.preprocessor.findings.contexts.clone(), Hasher::default());
        for item in self.outline.items.iter().filter(|item| item.layout_context != 0) {
            // No other unit has the source's own items, so one context does for them all.
            if item.in_main_file {
                own.hash(item.layout_context);
            } else {
                contexts.push(item.layout_context);
            }
            if counts(item) {
                contexts.push(item.context);
            }
        }
        contexts.push(own.finish());
        contexts
            .iter_mut()
            .for_each(|context| *context = hash::combine([*context, self.sensitivity.strictness]));
        contexts
    }

    /// The usual reason for a compile: a declaration in an edited header is not as it was.
    pub fn explain_edit(&self, earlier: &Fingerprint, is_edited: impl Fn(&[u8]) -> bool) -> Option<String> {
        let known = FxHashSet::from_iter(&*earlier.sketch);
        let item = self
            .named_in_headers()
            .find(|item| !known.contains(&sketch(item)))
            .filter(|item| is_edited(item.file))?;
        let has_label = earlier.sketch.iter().any(|&[label, _]| label == sketch(item)[0]);
        Some(format!("{} {}, {}", name(item), if has_label { "changed" } else { "is new" }, why(item)))
    }

    /// Why a later version, whose fingerprint differs, may give other outputs.
    pub fn explain_change(&self, new: &Version) -> String {
        let (mut before, mut after) = (self.effects(), new.effects());
        let mut pairs = std::iter::repeat_with(|| (before.next(), after.next()))
            .take_while(|(was, is)| was.is_some() || is.is_some());
        let Some((was, is)) =
            pairs.find(|(was, is)| was.map(|(_, effect)| effect) != is.map(|(_, effect)| effect))
        else {
            return if self.listing != new.listing {
                "its depfile would list other files, or in another order"
            } else if self.unfinished_classes() != new.unfinished_classes() {
                "it defines all the members of a class in only one version, which decides whether Clang warns of unused fields"
            } else {
                "the name or the checksum of one of its files has changed"
            }
            .into();
        };
        let tokens =
            |version: &Version| version.effects().map(|(item, _)| item.tokens).collect::<FxHashSet<Hash>>();
        let (old_tokens, new_tokens) = (tokens(self), tokens(new));
        let fresh = new.effects().map(|(item, _)| item).find(|item| !old_tokens.contains(&item.tokens));
        let gone = self.effects().map(|(item, _)| item).find(|item| !new_tokens.contains(&item.tokens));
        let (old_findings, new_findings) = (&self.preprocessor.findings, &new.preprocessor.findings);
        match (gone, fresh, was.zip(is)) {
            (Some(gone), Some(fresh), _) if gone.label == fresh.label => {
                match redefined(new_findings, old_findings)
                    .into_iter()
                    .chain(redefined(old_findings, new_findings))
                    .min()
                {
                    Some((_, macro_name)) => {
                        format!("the macro `{}` is not as it was in {}", macro_name.as_bstr(), name(fresh))
                    }
                    None => format!("{} changed, {}", name(fresh), why(fresh)),
                }
            }
            (_, Some(fresh), _) => format!("{} is new, {}", name(fresh), why(fresh)),
            (Some(gone), ..) => format!("{} has gone, {}", name(gone), why(gone)),
            (.., Some(((was, _), (is, _)))) if was.tokens != is.tokens => {
                format!("{} is now in another order", name(is))
            }
            (.., Some((_, (is, _)))) if self.sensitivity.checksums_files => {
                format!("Clang's debug information has a checksum of {}", tidy(is.file).as_bstr())
            }
            (.., Some((_, (is, _)))) => format!("{} moved, and its position reaches the object", name(is)),
            (.., None) => "a declaration is repeated more or less often".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::preprocess::testing::with_header;

    const C: &str = "#define __STDC_VERSION__ 201710L\n";
    const CXX: &str = "#define __cplusplus 201703L\n";

    /// The labels of the unused items, and the context of the last of them.
    fn unused(macros: &str, header: &str, before: &str, after: &str) -> (String, Hash) {
        let source = format!("{before}\n#include \"h.h\"\n{after} int last = 1;");
        with_header(macros, header, &source, |preprocessor| {
            let outline = Outline::of(preprocessor, Sensitivity::default())?;
            let items = || outline.items.iter().filter(|item| !item.is_used && !item.in_main_file);
            let labels = bstr::join(" ", items().map(|item| item.label)).to_str_lossy().into_owned();
            Ok((labels, items().next_back().map_or(0, |item| item.context)))
        })
        .unwrap()
    }

    #[test]
    fn what_used_code_names_is_used_and_so_is_what_that_names() {
        let header =
            "typedef struct a a_t; struct a { int x; }; int f(a_t *g); int g(void); extern int v; int w;";
        assert_eq!(unused(C, header, "", "").0, "a_t a f g v");
        assert_eq!(unused(C, header, "", "int h(struct p *p) { return f(p->g); }").0, "g v");
    }

    #[test]
    fn a_body_is_inert_only_if_it_leaves_no_trace() {
        let header = |body: &str| {
            format!(
                "int v, f(int); static int s(void); typedef int fn(void); static inline int u(int p) {{ {body} }}"
            )
        };
        for body in [
            "return f(p);",
            "int a[2] = {1, 2}; for (int i = 0; i < 2; i++) p += a[i]; return p;",
            "fn *q = 0; return (*q)();",
        ] {
            assert!(unused(C, &header(body), "", "").0.ends_with('u'), "{body}");
        }
        for body in [
            "return v;",
            "return f != 0;",
            "return s();",
            "return implicit();",
            "int f(int);",
            "fn g;",
            "static int n;",
            "asm(\"\");",
        ] {
            assert!(!unused(C, &header(body), "", "").0.ends_with('u'), "{body}");
        }
    }

    #[test]
    fn a_context_follows_a_type_that_is_completed_later_only_where_that_can_matter() {
        let contexts = |header| {
            ["", "struct c { int fd; };"]
                .map(|completion| unused(C, header, &format!("typedef struct c c_t; {completion}"), "").1)
        };
        let ([a, b], [c, d]) =
            (contexts("static inline int u(c_t *p) { return p->fd; }"), contexts("int u(c_t *p);"));
        assert!(a != b && c == d);
    }

    #[test]
    fn a_context_in_cxx_has_only_the_declarations_that_can_be_found() {
        let context = |before| unused(CXX, "namespace n { class T; } void u(const n::T&);", before, "").1;
        assert_eq!(
            context(""),
            context("namespace n { class T {}; void other(); } namespace m { typedef int T; }")
        );
        assert_ne!(context(""), context("namespace m { typedef int T; } namespace n { using namespace m; }"));
        assert_eq!(unused(CXX, "struct T { T(int); typedef int I; I a(T); void b(int = 1); virtual void c(); }; enum { e }; T v(e);", "", "").0, "a");
    }
}
