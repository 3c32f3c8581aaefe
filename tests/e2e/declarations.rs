//! The declaration parser finds the names that Clang's own syntax tree has, on real headers.

use std::collections::BTreeSet;
use std::io::BufReader;
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use rbuild_daemon::source::declarations::{Declaration, Extent, Form, Sort, Specifiers, Window, read};
use rbuild_tests::{Sandbox, debian};
use serde::Deserialize;

use crate::in_process::Host;

/// The scope, the sort and the name.
type Names = BTreeSet<(String, &'static str, String)>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    kind: String,
    name: String,
    is_implicit: bool,
    scoped_enum_tag: Option<String>,
    /// It is there if the declaration belongs to another scope than it stands in.
    parent_decl_context_id: Option<String>,
    inner: Vec<Node>,
}

/// Overloads of operators and the like are left out, since no rule goes by their names.
fn is_identifier(name: &str) -> bool {
    !name.is_empty() && !name.contains(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

impl Node {
    /// `members` gets those of classes.
    fn collect(&self, scope: &str, is_cxx: bool, names: &mut Names, members: Option<&mut Names>) {
        let sort = match self.kind.trim_end_matches("Decl") {
            "Function" | "FunctionTemplate" | "CXXMethod" => "function",
            "Var" | "VarTemplate" | "VarTemplateSpecialization" | "VarTemplatePartialSpecialization" => {
                "variable"
            }
            "Field" if is_cxx => "variable",
            "Typedef" | "TypeAlias" | "TypeAliasTemplate" => "alias",
            "Record" | "CXXRecord" | "ClassTemplate" | "Enum" => "tag",
            "EnumConstant" => "enumerator",
            "Concept" => "concept",
            "Namespace" => "namespace",
            _ => "",
        };
        let is_own = !self.is_implicit && (self.parent_decl_context_id.is_none() || !is_cxx);
        if is_own && !sort.is_empty() && is_identifier(&self.name) {
            names.insert((scope.to_owned(), sort, self.name.clone()));
        }
        let (inner, mut members) = (format!("{scope}::{}", self.name), members);
        for child in self.inner.iter().filter(|_| is_own) {
            match (self.kind.trim_end_matches("Decl"), members.as_deref_mut()) {
                ("Namespace", members) => child.collect(&inner, is_cxx, names, members),
                ("TranslationUnit" | "LinkageSpec" | "Record", members) => {
                    child.collect(scope, is_cxx, names, members)
                }
                ("Enum", _) if self.scoped_enum_tag.is_none() => child.collect(scope, is_cxx, names, None),
                ("CXXRecord", Some(members)) => child.collect(&inner, is_cxx, members, None),
                _ => {}
            }
        }
    }
}

#[derive(Default)]
struct Parsed {
    names: Names,
    /// Tags that are only named, and what else may or may not be a declaration in that scope.
    mentioned: BTreeSet<String>,
    members: Names,
    /// The classes whose members were parsed.
    classes: BTreeSet<String>,
    unknown: usize,
    declarations: usize,
}

impl Parsed {
    fn add(&mut self, window: &Window, declaration: &Declaration, scope: &str, is_member: bool) {
        let text = |index: usize| window.tokens[index].text.to_str_lossy().into_owned();
        self.declarations += 1;
        if declaration.form == Form::Unknown {
            self.unknown += 1;
            self.mentioned.extend(declaration.tokens.clone().map(text));
            println!(
                "not parsed: {}",
                declaration.tokens.clone().take(40).map(text).collect::<Vec<_>>().join(" ")
            );
        }
        for name in declaration.names.iter().filter(|_| !declaration.specifiers.contains(Specifiers::FRIEND))
        {
            let sort = match name.sort {
                _ if name.extent == Extent::Mention || name.is_qualified() || !name.is_plain() => "",
                // Only its type can say whether this is a function.
                Sort::Variable if declaration.tokens.clone().any(|index| text(index).contains("typeof")) => {
                    ""
                }
                _ if is_member
                    && !declaration.specifiers.contains(Specifiers::HAS_TYPE)
                    && name.sort == Sort::Function =>
                {
                    ""
                }
                Sort::Function => "function",
                Sort::Variable => "variable",
                Sort::Alias => "alias",
                Sort::Class | Sort::Enum => "tag",
                Sort::Enumerator => "enumerator",
                Sort::Concept => "concept",
                Sort::Namespace | Sort::NamespaceAlias | Sort::Imported => "",
            };
            if sort.is_empty() {
                self.mentioned.insert(text(name.last));
            } else if text(name.last) != "operator" {
                if is_member { &mut self.members } else { &mut self.names }.insert((
                    scope.to_owned(),
                    sort,
                    text(name.last),
                ));
            }
        }
        let is_plain = !is_member
            && !declaration.specifiers.intersects(Specifiers::TEMPLATE | Specifiers::SPECIALISATION);
        if let Some(class) = declaration.class.as_ref().filter(|class| is_plain && !class.members.is_empty())
            && let Some(name) = class.name.map(|name| &declaration.names[name]).filter(|name| name.is_plain())
        {
            let inner = format!("{scope}::{}", text(name.last));
            class.members.iter().for_each(|member| self.add(window, member, &inner, true));
            self.classes.insert(inner);
        }
    }
}

/// Gives how many names were compared.
fn assert_same_names(command: &str, package: &str, folders: &[&str], headers: &str) -> usize {
    let (sandbox, host, top, is_cxx) =
        (Sandbox::default(), Host::default(), debian::source(package), command.contains("++"));
    let source = if is_cxx { "all.cc" } else { "all.c" };
    sandbox
        .write(source, headers.split(' ').map(|header| format!("#include <{header}>\n")).collect::<String>());
    let folders: String = folders.iter().map(|folder| format!(" -I{}", top.join(folder).display())).collect();
    let compile = host.command(&sandbox.path(""), &format!("{command}{folders} -c {source} -o x.o")).unwrap();
    let parsed = host.preprocessing(&compile, Default::default()).run(source.as_bytes(), |preprocessor| {
        let (mut parsed, mut scopes) = (Parsed::default(), vec![String::new()]);
        read(preprocessor, |_, window, declaration| {
            let scope = scopes.last().unwrap().clone();
            parsed.add(window, declaration, &scope, false);
            let names = declaration.names.iter().map(|name| window.tokens[name.last].text.to_str_lossy());
            match declaration.form {
                Form::Namespace => scopes.push(format!("{scope}::{}", names.collect::<Vec<_>>().join("::"))),
                Form::Linkage => scopes.push(scope),
                Form::Close => drop(scopes.pop()),
                _ => {}
            }
        })?;
        Ok(parsed)
    });
    let parsed = parsed.unwrap();

    let script = format!("exec {command}{folders} -w -fsyntax-only -Xclang -ast-dump=json {source}");
    let mut clang = Command::new("sh")
        .args(["-c", &script])
        .current_dir(sandbox.path(""))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut reader = serde_json::Deserializer::from_reader(BufReader::with_capacity(
        1 << 20,
        clang.stdout.take().unwrap(),
    ));
    reader.disable_recursion_limit();
    let (tree, mut names, mut members) =
        (Node::deserialize(&mut reader).unwrap(), Names::new(), Names::new());
    assert!(clang.wait().unwrap().success());
    tree.collect("", is_cxx, &mut names, Some(&mut members));
    members.retain(|(class, ..)| parsed.classes.contains(class));

    let (theirs, ours) = (&names | &members, &parsed.names | &parsed.members);
    let missed: Vec<_> =
        theirs.difference(&ours).filter(|(.., name)| !parsed.mentioned.contains(name)).collect();
    let invented: Vec<_> = ours.difference(&theirs).collect();
    println!(
        "{package}: {} names, {} of {} declarations not parsed",
        ours.len(),
        parsed.unknown,
        parsed.declarations
    );
    assert!(
        missed.is_empty() && invented.is_empty(),
        "{package}\nmissed: {missed:?}\ninvented: {invented:?}"
    );
    assert!(parsed.unknown * 200 < parsed.declarations, "{package}");
    ours.len()
}

#[test]
fn in_c() {
    let library =
        "complex.h fenv.h math.h pthread.h setjmp.h signal.h stdatomic.h stdio.h stdlib.h threads.h wchar.h";
    let count = assert_same_names(
        "clang-19 -D_GNU_SOURCE -O2",
        "libuv1",
        &["include", "src"],
        &format!("unix/internal.h heap-inl.h {library}"),
    ) + assert_same_names(
        "clang-19 -std=c99",
        "libarchive",
        &["libarchive"],
        "archive.h archive_entry.h archive_rb.h",
    ) + assert_same_names(
        "clang-19 -std=c23",
        "brotli",
        &["c", "c/include"],
        "enc/ringbuffer.h enc/histogram.h dec/state.h",
    );
    assert!(count > 5000);
}

#[test]
fn in_cxx() {
    let leveldb = "-DLEVELDB_PLATFORM_POSIX";
    let count = assert_same_names(
        &format!("clang++-19 -std=c++11 {leveldb}"),
        "leveldb",
        &["", "include"],
        "db/db_impl.h db/version_set.h",
    ) + assert_same_names("clang++-19 -std=c++14", "box2d", &["include"], "box2d/box2d.h")
        + assert_same_names("clang++-19 -std=c++20", "googletest", &["googletest/include"], "gtest/gtest.h");
    assert!(count > 5000);
}
